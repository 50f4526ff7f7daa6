#include "frontend/onnx/operators/quantization.h"

#include <algorithm>

#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/operators/window.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

/// A scale or zero point that is per tensor, or else a vector along `axis` of `x`, ready for
/// broadcasting.
Value per_axis(TensorBuilder& b, const Value& parameter, const Value& x, int64_t axis) {
  if (parameter.count() == 1 && parameter.is_static()) return reshape(b, parameter, {});
  const int normal = normal_axis(axis, x.rank());
  return along_axis(b, expand(b, parameter, {x.shape()[normal]}), normal, x.rank());
}

Parameter broadcast_to(TensorBuilder& b, const Value& parameter, const Value& x) {
  return [=, &b](const Indices& i) {
    return parameter(broadcast_indices(b, parameter.shape(), x.shape(), i));
  };
}

/// `parameter`, a scale or zero point of a QuantizeLinear or DequantizeLinear of `x`.
Parameter spread(Call& call, TensorBuilder& b, const Value& parameter, const Value& x) {
  const int64_t axis = call.integer("axis", 1);
  const int64_t block = call.integer("block_size", 0);
  if (block < 0 || block > kMaxElements) refuse("block_size is {}.", block);
  if (block == 0 || parameter.count() == 1) return along(b, parameter, x, axis);
  return in_blocks(b, parameter, x, normal_axis(axis, x.rank()), block);
}

/// `steps` rounded to even and moved by `zero_point`, in whose type it saturates.
Expr quantize(const Expr& steps, const Expr& zero_point) {
  return cast(zero_point.dtype(), unary(Op::Round, steps) + cast(steps.dtype(), zero_point));
}

/// The name of the type that a QuantizeLinear gives, which may have under 8 bits.
std::string quantized_type(Call& call) {
  std::string of_zero_point;
  if (call.has_input(2)) {
    const auto* narrow = std::get_if<Unusable>(&call.item(2));
    of_zero_point = narrow != nullptr ? narrow->type_name : to_string(call.input(2).dtype());
  }
  const int64_t stated = call.integer("output_dtype", 0);
  if (stated == 0) return of_zero_point.empty() ? "uint8" : of_zero_point;
  if (!of_zero_point.empty() && of_zero_point != file::type_name_of(stated)) {
    refuse("the result and the zero point must have one type.");
  }
  return file::type_name_of(stated);
}

/// The rounding of a quotient in a half type is part of QuantizeLinear's definition.
Value quantized_in_half(TensorBuilder& b, const Value& x, const Parameter& scale,
                        const Parameter& zero_point, DType half) {
  const Value dividends = b.rounded(x, half);
  const Value quotients = b.rounded(
      b.compute(x.shape(), [&](const Indices& i) { return widen(dividends(i)) / widen(scale(i)); }),
      half);
  return b.compute(x.shape(),
                   [&](const Indices& i) { return quantize(widen(quotients(i)), zero_point(i)); });
}

Results import_quantize_linear(Call& call, TensorBuilder& b) {
  // It applies only to 8-bit floats.
  call.ignore("saturate");
  const Value x = call.input(0, Types::Numeric);
  const std::string type_name = quantized_type(call);
  const std::optional<file::CodeType> narrow = file::code_type(type_name);
  const DType type = narrow ? narrow->holder : parse_dtype(type_name).value_or(DType::Bool);
  if (!is_integer(type)) refuse("the result is {}. Quantise to an integer type.", type_name);
  const Parameter zero =
      spread(call, b, call.has_input(2) ? call.codes(2) : b.scalar(integer_literal(type, 0)), x);
  const Value scale = call.input(1, Types::Numeric);
  const DType precision =
      call.dtype("precision", is_float(scale.dtype()) ? scale.dtype() : DType::Float32);
  if (!is_float(precision)) refuse("the precision must be a float type.");
  const Value y = is_half(precision)
                      ? quantized_in_half(b, x, spread(call, b, b.rounded(scale, precision), x),
                                          zero, precision)
                      : quantized(b, x, spread(call, b, scale, x), zero, precision);
  if (!narrow) return y;
  const int levels = 1 << narrow->bits;
  const int lowest = is_signed_integer(type) ? -levels / 2 : 0;
  const auto saturate = [&](const Expr& v) { return clamp(v, lowest, lowest + levels - 1); };
  return {Unusable{type_name, map(b, y, saturate)}};
}

Results import_dequantize_linear(Call& call, TensorBuilder& b) {
  const Value x = call.codes(0);
  const Value scale = call.input(1, Types::Float);
  const Parameter zero = call.has_input(2) ? spread(call, b, call.codes(2), x) : Parameter();
  return dequantized(b, x, spread(call, b, scale, x), zero,
                     call.dtype("output_dtype", scale.dtype()));
}

Results import_dynamic_quantize_linear(Call& call, TensorBuilder& b) {
  const DynamicQuantization y = quantize_dynamically(b, call.input(0, Types::Float));
  return {y.codes, y.scale, y.zero_point};
}

/// The integer input at `position`, less the zero point at `zero_position`. A zero point that is a
/// vector runs along `axis`.
Value integer_operand(Call& call, TensorBuilder& b, int position, int zero_position, int64_t axis) {
  const Value x = call.input(position, Types::Integer);
  if (!call.has_input(zero_position)) return centred(b, x, {});
  const Value zero = call.input(zero_position);
  return centred(b, x, zero.rank() > 1 ? broadcast_to(b, zero, x) : along(b, zero, x, axis));
}

/// Integer sums back in the output's type. A scale that is a vector runs along its axis of `sums`.
Value requantize(Call& call, TensorBuilder& b, const Value& sums, int64_t x_axis, int64_t w_axis) {
  const auto scale = [&](int position, int64_t axis) {
    const Value given = convert(b, call.input(position, Types::Float), DType::Float32);
    return given.rank() > 1 ? given : per_axis(b, given, sums, axis);
  };
  const Value factor = map(b, {scale(1, x_axis), scale(4, w_axis), scale(6, x_axis)},
                           [](const Operands& v) { return v[0] * v[1] / v[2]; });
  return requantized(b, sums, factor, per_axis(b, call.input(7, Types::Integer), sums, x_axis));
}

/// The positions of the inputs: the data is the first, and its zero point the third.
struct WeightInputs {
  int weights;
  int zero_point;
};

Value integer_convolution(Call& call, TensorBuilder& b, WeightInputs at) {
  const Value x = integer_operand(call, b, 0, 2, 0);
  const Value w = integer_operand(call, b, at.weights, at.zero_point, 0);
  return convolve(call, b, x, w, {});
}

Value integer_matmul(Call& call, TensorBuilder& b, WeightInputs at) {
  const Value x = integer_operand(call, b, 0, 2, -2);
  const Value w = integer_operand(call, b, at.weights, at.zero_point, -1);
  return matmul(b, x, w);
}

Results import_conv_integer(Call& call, TensorBuilder& b) {
  return integer_convolution(call, b, {1, 3});
}

Results import_qlinear_conv(Call& call, TensorBuilder& b) {
  Value sums = integer_convolution(call, b, {3, 5});
  if (call.has_input(8))
    sums = combine(b, Op::Add, sums, per_axis(b, call.input_like(8, sums), sums, 1));
  return requantize(call, b, sums, 0, 1);
}

Results import_matmul_integer(Call& call, TensorBuilder& b) {
  return integer_matmul(call, b, {1, 3});
}

Results import_qlinear_matmul(Call& call, TensorBuilder& b) {
  return requantize(call, b, integer_matmul(call, b, {3, 5}), -2, -1);
}

}  // namespace

Parameter along(TensorBuilder& b, const Value& parameter, const Value& x, int64_t axis) {
  return broadcast_to(b, per_axis(b, parameter, x, axis), x);
}

Parameter in_blocks(TensorBuilder& b, const Value& parameter, const Value& x, int axis,
                    int64_t block) {
  const Shape shape = replaced(x.shape(), axis, ceil_div(static_size(x.shape()[axis]), block));
  const Value blocks = conform(b, parameter, shape, "a scale or zero point");
  return [=](const Indices& i) { return blocks(replaced(i, axis, floor_div(i[axis], block))); };
}

Value centred(TensorBuilder& b, const Value& x, const Parameter& zero_point) {
  if (!zero_point) return convert(b, x, DType::Int32);
  return b.compute(x.shape(), [&](const Indices& i) {
    const Expr zero = zero_point(i);
    if (zero.dtype() != x.dtype()) refuse("a zero point must have its tensor's type.");
    return cast(DType::Int32, x(i)) - cast(DType::Int32, zero);
  });
}

Value dequantized(TensorBuilder& b, const Value& x, const Parameter& scale,
                  const Parameter& zero_point, DType type) {
  const Value steps = centred(b, x, zero_point);
  return b.compute(x.shape(), [&](const Indices& i) {
    const Expr step = widen(scale(i));
    return cast(type, cast(step.dtype(), steps(i)) * step);
  });
}

Value quantized(TensorBuilder& b, const Value& x, const Parameter& scale,
                const Parameter& zero_point, DType precision) {
  return b.compute(x.shape(), [&](const Indices& i) {
    return quantize(cast(precision, x(i)) / cast(precision, scale(i)), zero_point(i));
  });
}

Value requantized(TensorBuilder& b, const Value& sums, const Value& factor,
                  const Value& zero_point) {
  return map(b, {sums, factor, zero_point},
             [](const Operands& v) { return quantize(cast(DType::Float32, v[0]) * v[1], v[2]); });
}

DynamicQuantization quantize_dynamically(TensorBuilder& b, const Value& x) {
  const Value real = convert(b, x, DType::Float32);
  const auto extreme = [&](Op op) {
    return binary(op, reduce_axes(b, op, real, axis_range(0, x.rank()), ReducedAxes::Drop)({}), 0);
  };
  const Expr low = extreme(Op::Min);
  const Expr high = extreme(Op::Max);
  const Value scale = b.scalar(select(eq(low, high), 1, (high - low) / 255));
  const Value zero = b.scalar(cast(DType::UInt8, unary(Op::Round, -low / scale({}))));
  return {quantized(b, real, broadcast_to(b, scale, x), broadcast_to(b, zero, x)), scale, zero};
}

Operators quantization_operators() {
  constexpr std::string_view kIntegers = "Integers only.";
  return {
      {"ConvInteger", 10, import_conv_integer},
      {"DequantizeLinear", 10, import_dequantize_linear, kIntegers},
      {"DynamicQuantizeLinear", 11, import_dynamic_quantize_linear},
      {"MatMulInteger", 10, import_matmul_integer},
      {"QLinearConv", 10, import_qlinear_conv},
      {"QLinearMatMul", 10, import_qlinear_matmul, kIntegers},
      {"QuantizeLinear", 10, import_quantize_linear, kIntegers},
      {"com.microsoft.DequantizeLinear", 1, import_dequantize_linear},
      {"com.microsoft.QuantizeLinear", 1, import_quantize_linear},
  };
}

}  // namespace ingot
