// Products of 8-bit integers with a float result.

#include "frontend/onnx/operators/integer_products.h"
#include "frontend/onnx/operators/microsoft/operators.h"
#include "frontend/onnx/operators/quantization.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"

namespace ingot::microsoft {
namespace {

/// The input at `position`, less the zero point at `zero_position`, which broadcasts to it.
Value centred_input(Call& call, TensorBuilder& b, int position, int zero_position) {
  const Value x = call.input(position, Types::Integer);
  if (!call.has_input(zero_position)) return centred(b, x, {});
  const Value zero = call.input(zero_position);
  return centred(b, x, [&](const Indices& i) {
    return zero(broadcast_indices(b, zero.shape(), x.shape(), i));
  });
}

Value scale_at(Call& call, TensorBuilder& b, int position) {
  const Value scale = convert(b, call.input(position, Types::Float), DType::Float32);
  return scale.shape() == Shape{1} ? reshape(b, scale, {}) : scale;
}

Value with_bias(Call& call, TensorBuilder& b, const Value& y, int position) {
  if (!call.has_input(position)) return y;
  const Value bias = convert(b, call.input(position, Types::Float), DType::Float32);
  return combine(b, Op::Add, y, expand(b, bias, y.shape()));
}

Results import_dynamic_quantize_matmul(Call& call, TensorBuilder& b) {
  const Value weights = centred_input(call, b, 1, 3);
  const Value y = dynamically_quantized_matmul(b, call.real(0), weights, scale_at(call, b, 2));
  return call.narrow(with_bias(call, b, y, 4));
}

Results import_matmul_integer_to_float(Call& call, TensorBuilder& b) {
  const Value x = centred_input(call, b, 0, 4);
  const Value x_scale = scale_at(call, b, 2);
  const Value weights = centred_input(call, b, 1, 5);
  const Value y = scaled_integer_matmul(b, x, x_scale, weights, scale_at(call, b, 3));
  return convert(b, with_bias(call, b, y, 6), call.input(2).dtype());
}

}  // namespace

Operators integer_to_float_operators() {
  return {
      {"com.microsoft.DynamicQuantizeMatMul", 1, import_dynamic_quantize_matmul},
      {"com.microsoft.MatMulIntegerToFloat", 1, import_matmul_integer_to_float},
  };
}

}  // namespace ingot::microsoft
