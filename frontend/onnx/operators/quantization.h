#pragma once

#include "frontend/onnx/tensors/tensor_builder.h"

// The steps of every quantised operator. Passes recognise these forms, so write no others.
namespace ingot {

/// A scale or a zero point: its number for each element of the tensor that it belongs to. An empty
/// zero point stands for 0.
using Parameter = Element;

/// `parameter` is per tensor, or else a vector along `axis` of `x`.
Parameter along(TensorBuilder& b, const Value& parameter, const Value& x, int64_t axis);
/// `parameter` has one number for each `block` elements along `axis` of `x`.
Parameter in_blocks(TensorBuilder& b, const Value& parameter, const Value& x, int axis,
                    int64_t block);

/// `x` as int32, less its zero point.
Value centred(TensorBuilder& b, const Value& x, const Parameter& zero_point);
/// (x - zero_point) * scale, as `type`.
Value dequantized(TensorBuilder& b, const Value& x, const Parameter& scale,
                  const Parameter& zero_point, DType type = DType::Float32);
/// x / scale + zero_point, rounded to even, in the zero point's type, where it saturates. The
/// quotient is taken in `precision`, which is float32 or float64.
Value quantized(TensorBuilder& b, const Value& x, const Parameter& scale,
                const Parameter& zero_point, DType precision = DType::Float32);
/// Integer sums times `factor`, quantised likewise. All three broadcast.
Value requantized(TensorBuilder& b, const Value& sums, const Value& factor,
                  const Value& zero_point);

/// A tensor as uint8, with the scalars that span its range and 0.
struct DynamicQuantization {
  Value codes;
  Value scale;
  Value zero_point;
};
DynamicQuantization quantize_dynamically(TensorBuilder& b, const Value& x);

}  // namespace ingot
