#include "frontend/onnx/operators/integer_products.h"

#include "frontend/onnx/operators/quantization.h"
#include "frontend/onnx/tensors/math.h"

namespace ingot {

Value scaled_integer_matmul(TensorBuilder& b, const Value& x, const Value& x_scale,
                            const Value& weights, const Value& weight_scale) {
  const Value sums = convert(b, matmul(b, x, weights), DType::Float32);
  return combine(b, Op::Mul, sums, combine(b, Op::Mul, x_scale, weight_scale));
}

Value dynamically_quantized_matmul(TensorBuilder& b, const Value& x, const Value& weights,
                                   const Value& weight_scale) {
  const DynamicQuantization data = quantize_dynamically(b, x);
  const Value steps = centred(b, data.codes, along(b, data.zero_point, data.codes, 0));
  return scaled_integer_matmul(b, steps, data.scale, weights, weight_scale);
}

}  // namespace ingot
