#pragma once

#include "frontend/onnx/tensors/tensor_builder.h"

namespace ingot {

/// The matmul of two centred int32 tensors as float32, times both scales. They broadcast to it.
Value scaled_integer_matmul(TensorBuilder& b, const Value& x, const Value& x_scale,
                            const Value& weights, const Value& weight_scale);
/// The same for a float `x`, which is first quantised as a whole, by its own range.
Value dynamically_quantized_matmul(TensorBuilder& b, const Value& x, const Value& weights,
                                   const Value& weight_scale);

}  // namespace ingot
