#pragma once

#include <string>
#include <string_view>

#include "frontend/onnx/tensors/tensor_builder.h"

namespace ingot {

/// A sentence with the --bind flags that would make all of `needed` known at compile time, or else
/// `otherwise`. The flags are offered only where small inputs, such as a shape or a switch, decide
/// through small tensors alone. A model's photo or text is not for binding.
std::string binding_advice(TensorBuilder& b, const std::vector<Value>& needed,
                           std::string_view otherwise);
std::string binding_advice(TensorBuilder& b, const Expr& needed, std::string_view otherwise);

/// Names the flag that bounds the sizes of the current operator's result.
std::string max_size_advice(TensorBuilder& b);

}  // namespace ingot
