#include "codegen/artifact/parameter_file.h"

#include <unordered_set>

#include "graph/interpreter/recipes.h"
#include "ingot/kernel_abi.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

constexpr uint64_t kListMagic = 0xF7E58D4F05049CB7;
constexpr uint64_t kTensorMagic = 0xDD5E40F096B4A13F;

template <typename T>
void put(std::string& text, T number) {
  text.append(reinterpret_cast<const char*>(&number), sizeof number);
}

/// DLPack's. Its versions disagree on bool, which is therefore stored as uint8.
uint8_t type_code(DType type) {
  if (type == DType::BFloat16) return 4;
  if (is_float(type)) return 2;
  return is_signed_integer(type) ? 0 : 1;
}

std::string tensor_header(DType type, const Extents& extents) {
  std::string header;
  put<uint64_t>(header, kTensorMagic);
  put<uint64_t>(header, 0);
  put<int32_t>(header, 1);  // The CPU,
  put<int32_t>(header, 0);  // and its number.
  put<int32_t>(header, static_cast<int32_t>(extents.size()));
  put<uint8_t>(header, type_code(type));
  put<uint8_t>(header, static_cast<uint8_t>(8 * size_of(type)));
  put<uint16_t>(header, 1);
  for (const int64_t extent : extents) put<int64_t>(header, extent);
  put<int64_t>(header, product(extents) * size_of(type));
  return header;
}

/// A whole tensor of `count` zero bytes.
std::string filler(int64_t count) {
  return tensor_header(DType::UInt8, {count}) + std::string(count, '\0');
}

}  // namespace

ParameterFile::ParameterFile(const std::vector<Parameter>& parameters, const std::string& stamp)
    : parameters_(parameters) {
  const uint64_t count = 1 + (2 * parameters.size());
  std::string head;
  put<uint64_t>(head, kListMagic);
  put<uint64_t>(head, 0);
  put<uint64_t>(head, count);

  std::unordered_set<std::string> taken;
  const auto put_name = [&](std::string name, size_t index) {
    while (!taken.insert(name).second) name += "#" + std::to_string(index);
    put<uint64_t>(head, name.size());
    head += name;
    return name;
  };
  put_name(stamp, 0);
  for (size_t i = 0; i < parameters.size(); ++i) {
    put_name("ingot filler " + std::to_string(i), i);
    names_.push_back(put_name(parameters[i].name, i));
  }
  put<uint64_t>(head, count);
  head_ = head + filler(1);

  int64_t end = std::ssize(head_);
  for (const Parameter& parameter : parameters) {
    const std::string header = tensor_header(parameter.data.dtype(), parameter.data.extents());
    const int64_t unpadded = end + static_cast<int64_t>(filler(0).size() + header.size());
    headers_.push_back(filler(round_up(unpadded + 1, INGOT_BUFFER_ALIGNMENT) - unpadded) + header);
    offsets_.push_back(end + std::ssize(headers_.back()));
    end = offsets_.back() + parameter.bytes();
  }
}

void ParameterFile::write(const ByteSink& sink) const {
  sink(bytes_of(head_));
  for (size_t i = 0; i < parameters_.size(); ++i) {
    sink(bytes_of(headers_[i]));
    stream_constant(parameters_[i].data, sink);
  }
}

}  // namespace ingot
