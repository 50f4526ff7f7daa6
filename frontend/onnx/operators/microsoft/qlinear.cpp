// What ONNX Runtime's quantiser writes in its QOperator format. Each operator but QGemm is the
// float one between a DequantizeLinear and a QuantizeLinear.

#include "frontend/onnx/operators/microsoft/operators.h"
#include "frontend/onnx/operators/pooling.h"
#include "frontend/onnx/operators/quantization.h"
#include "frontend/onnx/tensors/activations.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"

namespace ingot::microsoft {
namespace {

Parameter everywhere(const Expr& number) {
  return [=](const Indices&) { return number; };
}

Expr scale_at(Call& call, int position) {
  return cast(DType::Float32, call.scalar(position, Types::Float));
}

/// 0 of `type` if the input is left out.
Expr zero_point_at(Call& call, int position, DType type) {
  return call.has_input(position) ? call.scalar(position, Types::Integer)
                                  : integer_literal(type, 0);
}

/// The input at `position`, whose scale and zero point follow it.
Value real_input(Call& call, TensorBuilder& b, int position) {
  const Value x = call.input(position, Types::Integer);
  return dequantized(b, x, everywhere(scale_at(call, position + 1)),
                     everywhere(zero_point_at(call, position + 2, x.dtype())));
}

/// `y` by the scale at `position` and the zero point after it. Without that zero point, the result
/// has the type of the first input.
Value quantized_result(Call& call, TensorBuilder& b, const Value& y, int position) {
  const DType type =
      call.input(call.has_input(position + 1) ? position + 1 : 0, Types::Integer).dtype();
  return quantized(b, y, everywhere(scale_at(call, position)),
                   everywhere(zero_point_at(call, position + 1, type)));
}

template <Op kOp>
Results import_binary(Call& call, TensorBuilder& b) {
  const Value x = real_input(call, b, 0);
  return quantized_result(call, b, combine(b, kOp, x, real_input(call, b, 3)), 6);
}

Value activate(Call& call, TensorBuilder& b, const Activation& function) {
  return quantized_result(call, b, map(b, real_input(call, b, 0), function), 3);
}

Results import_sigmoid(Call& call, TensorBuilder& b) {
  return activate(call, b, [](const Expr& x) { return unary(Op::Sigmoid, x); });
}

Results import_leaky_relu(Call& call, TensorBuilder& b) {
  const double alpha = call.number("alpha", 0.01F);
  return activate(call, b, [&](const Expr& x) { return leaky_relu(x, like(x, alpha)); });
}

/// The result's scale and zero point come first, then each piece with its own.
Results import_concat(Call& call, TensorBuilder& b) {
  std::vector<Value> pieces = {real_input(call, b, 2)};
  for (int position = 5; position < call.input_count(); position += 3) {
    pieces.push_back(real_input(call, b, position));
  }
  const int axis = normal_axis(call.integer("axis"), pieces.front().rank());
  return quantized_result(call, b, concat(b, pieces, axis), 0);
}

/// `pool` takes and gives channels first.
Value pooled(Call& call, TensorBuilder& b, const std::function<Value(const Value&)>& pool) {
  const Value x = real_input(call, b, 0);
  expect_least_rank(x, 3, "the input");
  const int channels = call.flag("channels_last") ? x.rank() - 1 : 1;
  return quantized_result(call, b, move_axis(b, pool(move_axis(b, x, channels, 1)), 1, channels),
                          3);
}

Results import_average_pool(Call& call, TensorBuilder& b) {
  return pooled(call, b, [&](const Value& x) { return average_pool(call, b, x); });
}

Results import_global_average_pool(Call& call, TensorBuilder& b) {
  return pooled(call, b, [&](const Value& x) { return global_average_pool(b, x); });
}

Results import_softmax(Call& call, TensorBuilder& b) {
  const Value x = real_input(call, b, 0);
  // The attribute is the opset of the Softmax that this stands for.
  const bool spans_trailing_axes = call.integer("opset") < 13;
  const int axis = normal_axis(call.integer("axis", -1), x.rank());
  const Value y = softmax(b, x, axis_range(axis, spans_trailing_axes ? x.rank() : axis + 1));
  return quantized_result(call, b, y, 3);
}

Results import_where(Call& call, TensorBuilder& b) {
  const Value y =
      map(b, {call.input(0, Types::Bool), real_input(call, b, 1), real_input(call, b, 4)},
          [](const Operands& v) { return select(v[0], v[1], v[2]); });
  return quantized_result(call, b, y, 7);
}

Results import_gemm(Call& call, TensorBuilder& b) {
  // A zero point that is a vector has one number for each column of the product.
  const auto factor = [&](int position, std::string_view transposes) {
    Value matrix = call.input(position, Types::Integer);
    expect_rank(matrix, 2, "a factor");
    if (call.flag(transposes)) matrix = transposed(b, matrix);
    if (position == 0 || !call.has_input(5)) {
      return centred(b, matrix, everywhere(zero_point_at(call, position + 2, matrix.dtype())));
    }
    return centred(b, matrix, along(b, call.input(5), matrix, 1));
  };
  const Value left = factor(0, "transA");
  Value sums = matmul(b, left, factor(3, "transB"));
  if (call.has_input(6)) {
    sums = combine(b, Op::Add, sums, expand(b, call.input_like(6, sums), sums.shape()));
  }
  const Expr alpha = literal(DType::Float32, call.number("alpha", 1));
  const Expr result_scale = call.has_input(7) ? scale_at(call, 7) : like(alpha, 1);
  Value scales = convert(b, call.input(4, Types::Float), DType::Float32);
  scales = reshape(b, scales, scales.count() == 1 ? Shape() : Shape{sums.shape()[1]});
  const Value factors = map(b, scales, [&](const Expr& scale) {
    return alpha * scale_at(call, 1) * scale / result_scale;
  });
  if (!call.has_input(7)) return combine(b, Op::Mul, convert(b, sums, DType::Float32), factors);
  return requantized(b, sums, factors, b.scalar(call.scalar(8, Types::Integer)));
}

}  // namespace

Operators qlinear_operators() {
  return {
      {"com.microsoft.QGemm", 1, import_gemm},
      {"com.microsoft.QLinearAdd", 1, import_binary<Op::Add>},
      {"com.microsoft.QLinearAveragePool", 1, import_average_pool},
      {"com.microsoft.QLinearConcat", 1, import_concat},
      {"com.microsoft.QLinearGlobalAveragePool", 1, import_global_average_pool},
      {"com.microsoft.QLinearLeakyRelu", 1, import_leaky_relu},
      {"com.microsoft.QLinearMul", 1, import_binary<Op::Mul>},
      {"com.microsoft.QLinearSigmoid", 1, import_sigmoid},
      {"com.microsoft.QLinearSoftmax", 1, import_softmax},
      {"com.microsoft.QLinearWhere", 1, import_where},
  };
}

}  // namespace ingot::microsoft
