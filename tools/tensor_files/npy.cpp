#include "tools/tensor_files/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "support/arithmetic.h"
#include "support/error.h"
#include "tools/tensor_files/tensors.h"

namespace ingot {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kNumPysHighestRank = 64;

/// In the order of DType.
constexpr std::array<std::string_view, 13> kTypeCodes = {"b1", "i1", "i2", "i4", "i8", "u1", "u2",
                                                         "u4", "u8", "f2", "V2", "f4", "f8"};

struct Header {
  DType type = DType::Float32;
  bool big_endian = false;
  bool fortran_order = false;
  Extents extents;
};

/// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }.
class HeaderParser {
 public:
  HeaderParser(std::string_view text, const std::string& name) : text_(text), name_(name) {}

  Header parse() {
    Header header;
    std::array<bool, 3> seen{};
    require("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      require(":");
      if (key == "descr") {
        read_type(header);
        seen[0] = true;
      } else if (key == "fortran_order") {
        header.fortran_order = accept("True");
        if (!header.fortran_order) require("False");
        seen[1] = true;
      } else if (key == "shape") {
        header.extents = shape();
        seen[2] = true;
      } else {
        reject();
      }
      accept(",");
    }
    if (seen != std::array{true, true, true}) reject();
    return header;
  }

 private:
  [[noreturn]] void reject() const {
    refuse("{} has a damaged .npy header; save it again with numpy.save", name_);
  }

  bool accept(std::string_view token) {
    text_.remove_prefix(std::min(text_.find_first_not_of(" \t\r\n"), text_.size()));
    if (!text_.starts_with(token)) return false;
    text_.remove_prefix(token.size());
    return true;
  }

  void require(std::string_view token) {
    if (!accept(token)) reject();
  }

  std::string_view quoted() {
    const bool single = accept("'");
    if (!single) require("\"");
    const size_t end = text_.find(single ? '\'' : '"');
    if (end == std::string_view::npos) reject();
    const std::string_view content = text_.substr(0, end);
    text_.remove_prefix(end + 1);
    return content;
  }

  void read_type(Header& header) {
    const std::string_view spelling = accept("[") ? "a record" : quoted();
    header.big_endian = spelling.starts_with('>');
    const std::string_view code =
        spelling.substr(std::min(spelling.find_first_not_of("<>|="), spelling.size()));
    const auto* found = std::find(kTypeCodes.begin(), kTypeCodes.end(), code);
    if (found == kTypeCodes.end()) {
      refuse("{} holds elements of type '{}'; save an array of real numbers, integers or bools",
             name_, spelling);
    }
    header.type = static_cast<DType>(found - kTypeCodes.begin());
  }

  Extents shape() {
    Extents extents;
    require("(");
    while (!accept(")")) {
      int64_t extent = 0;
      const auto [end, error] = std::from_chars(text_.begin(), text_.end(), extent);
      if (error != std::errc() || extent < 0) reject();
      text_.remove_prefix(end - text_.begin());
      accept("L");  // Python 2 wrote long integers so.
      accept(",");
      extents.push_back(extent);
      if (extents.size() > kNumPysHighestRank) reject();
    }
    return extents;
  }

  std::string_view text_;
  const std::string& name_;
};

/// Removes the header from the front of `content`.
std::string_view take_header(std::string_view& content, const std::string& name) {
  if (content.starts_with("PK")) {
    refuse("{} is a zip archive, perhaps an .npz; save each array alone with numpy.save", name);
  }
  if (!content.starts_with(kMagic)) {
    refuse("{} is {}; give a file from numpy.save, or an ONNX tensor whose name ends in .pb", name,
           content.empty() ? "empty" : "not an .npy file");
  }
  const auto take = [&](size_t count) {
    if (content.size() < count) refuse("{} is cut short in its header; save it again", name);
    const std::string_view taken = content.substr(0, count);
    content.remove_prefix(count);
    return taken;
  };
  const int version = static_cast<unsigned char>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) {
    refuse("{} is an .npy file of version {}; save it as version 1, 2 or 3", name, version);
  }
  const std::string_view field = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::copy(field.begin(), field.end(), reinterpret_cast<char*>(&length));
  return take(length);
}

/// None if the size, or a stride of an empty array, overflows.
std::optional<size_t> data_bytes(const Header& header) {
  int64_t bytes = size_of(header.type);
  for (const int64_t extent : header.extents) {
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) return std::nullopt;
  }
  return product(header.extents) == 0 ? 0 : bytes;
}

}  // namespace

Tensor parse_npy(std::string_view content, const std::string& name) {
  const Header header = HeaderParser(take_header(content, name), name).parse();
  const std::optional<size_t> bytes = data_bytes(header);
  if (!bytes || content.size() != *bytes) {
    refuse("{} has {} bytes of data, which does not fit {}[{}]; it is damaged or cut short", name,
           content.size(), to_string(header.type), to_string(header.extents));
  }

  const auto* data = reinterpret_cast<const std::byte*>(content.data());
  Tensor tensor;
  if (header.fortran_order) {
    const Extents strides = row_major_strides({header.extents.rbegin(), header.extents.rend()});
    tensor = gather(data, header.type, header.extents, {strides.rbegin(), strides.rend()});
  } else {
    tensor = Tensor(header.type, header.extents);
    std::copy_n(data, *bytes, tensor.data<std::byte>());
  }
  const size_t size = size_of(header.type);
  for (size_t i = 0; header.big_endian && i < *bytes; i += size) {
    std::reverse(tensor.data<std::byte>() + i, tensor.data<std::byte>() + i + size);
  }
  if (header.type == DType::Bool) {
    for (std::byte& flag : tensor.bytes()) flag = std::byte{flag != std::byte{0}};
  }
  return tensor;
}

std::string npy_header(const Tensor& tensor) {
  std::string shape;
  for (const int64_t extent : tensor.extents()) shape += fmt::format("{},", extent);
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 size_of(tensor.dtype()) == 1 ? '|' : '<',
                                 kTypeCodes.at(static_cast<size_t>(tensor.dtype())), shape);
  // The data starts at a multiple of 64, after the magic, the version and the length.
  constexpr int64_t kPrefix = kMagic.size() + 4;
  const int64_t length = round_up(kPrefix + std::ssize(text) + 1, 64) - kPrefix;
  INGOT_CHECK(length < 1 << 16);
  text.resize(length - 1, ' ');
  return std::string(kMagic) +
         std::string{1, 0, static_cast<char>(length), static_cast<char>(length >> 8)} + text + '\n';
}

}  // namespace ingot
