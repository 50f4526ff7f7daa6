#include "tools/tensor_files/tensors.h"

#include <cstring>

#include "frontend/onnx/importer.h"
#include "support/error.h"
#include "support/files.h"
#include "support/spelling.h"
#include "tools/tensor_files/npy.h"

namespace ingot {
namespace {

bool is_negative(Scalar value) {
  return is_signed_integer(value.dtype()) && value.as_integer() < 0;
}

bool same_integer(Scalar a, Scalar b) {
  return a.bits() == b.bits() && is_negative(a) == is_negative(b);
}

}  // namespace

Tensor read_tensor_file(const std::string& path) {
  return has_extension(path, ".pb") ? read_onnx_tensor(path) : parse_npy(read_file(path), path);
}

Tensor adapt_input(const Tensor& tensor, DType wanted, const std::string& name,
                   Reporter& reporter) {
  const DType given = tensor.dtype();
  const bool integers = is_integer(given) && is_integer(wanted);
  if (given == wanted || !(integers || (is_float(given) && is_float(wanted)))) return tensor;
  Tensor converted(wanted, tensor.extents());
  for (int64_t i = 0; i < tensor.count(); ++i) {
    converted.set(i, tensor.get(i));
    if (integers && !same_integer(converted.get(i), tensor.get(i))) {
      refuse("input '{}' must be {}, which cannot hold its value {}", name, to_string(wanted),
             to_string(tensor.get(i)));
    }
  }
  reporter.note(
      fmt::format("converted input '{}' from {} to {}", name, to_string(given), to_string(wanted)));
  return converted;
}

Tensor gather(const std::byte* data, DType type, const Extents& extents, const Extents& strides) {
  Tensor result(type, extents);
  const int64_t size = size_of(type);
  Extents index(extents.size(), 0);
  int64_t offset = 0;
  for (int64_t position = 0; position < result.count(); ++position) {
    std::memcpy(result.data<std::byte>() + (position * size), data + (offset * size), size);
    for (size_t d = extents.size(); d-- > 0;) {
      offset += strides[d];
      if (++index[d] < extents[d]) break;
      offset -= strides[d] * extents[d];
      index[d] = 0;
    }
  }
  return result;
}

}  // namespace ingot
