#pragma once

#include <string>

#include "graph/ir/tensor.h"
#include "ingot/compiler.hpp"

// Tensors that come from users, and go to them.
namespace ingot {

/// Reads NumPy's .npy, or a serialised ONNX TensorProto if the name ends in ".pb".
Tensor read_tensor_file(const std::string& path);

/// `tensor` as the `wanted` type, with a note, where that is surely meant: between float types, and
/// between integer types if every value fits. Otherwise unchanged, for the taker to refuse.
Tensor adapt_input(const Tensor& tensor, DType wanted, const std::string& name, Reporter& reporter);

/// A dense copy of the elements at `data`. The strides are in elements.
Tensor gather(const std::byte* data, DType type, const Extents& extents, const Extents& strides);

}  // namespace ingot
