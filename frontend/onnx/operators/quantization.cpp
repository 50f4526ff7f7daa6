#include <algorithm>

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

/// The input at `position` of a QuantizeLinear or DequantizeLinear, ready for broadcasting.
Value spread_parameter(Call& call, TensorBuilder& b, int position) {
  const Value x = call.input(0);
  const Value parameter = call.input(position, Types::Numeric);
  const int64_t given_axis = call.integer("axis", 1);
  const int64_t block = call.integer("block_size", 0);
  if (block < 0 || block > kMaxElements) refuse("block_size is {}.", block);
  if (block == 0 || parameter.count() == 1) return per_axis(b, parameter, x, given_axis);
  const int axis = normal_axis(given_axis, x.rank());
  const Shape shape = replaced(x.shape(), axis, ceil_div(static_size(x.shape()[axis]), block));
  const Value blocks = conform(b, parameter, shape, "a scale or zero point");
  return b.compute(x.shape(), [&](const Indices& i) {
    return blocks(replaced(i, axis, floor_div(i[axis], block)));
  });
}

/// `steps` rounded to even and moved by `zero_point`, in whose type it saturates.
Expr quantize(const Expr& steps, const Expr& zero_point) {
  return cast(zero_point.dtype(), unary(Op::Round, steps) + cast(steps.dtype(), zero_point));
}

Results import_quantize_linear(Call& call, TensorBuilder& b) {
  // It applies only to 8-bit floats.
  call.ignore("saturate");
  const DType type =
      call.dtype("output_dtype", call.has_input(2) ? call.input(2).dtype() : DType::UInt8);
  const Value zero =
      call.has_input(2) ? spread_parameter(call, b, 2) : b.scalar(integer_literal(type, 0));
  if (!is_integer(type) || zero.dtype() != type) {
    refuse("the result and the zero point must have one integer type.");
  }
  const Value scale = spread_parameter(call, b, 1);
  const DType precision =
      call.dtype("precision", is_float(scale.dtype()) ? scale.dtype() : DType::Float32);
  if (!is_float(precision)) refuse("the precision must be a float type.");
  const Value x = call.input(0, Types::Numeric);
  if (!is_half(precision)) {
    return map(b, {x, scale, zero}, [&](const Operands& v) {
      return quantize(cast(precision, v[0]) / cast(precision, v[1]), v[2]);
    });
  }
  // The rounding of the quotient is part of the operator's definition.
  const auto rounded = [&](const Value& numbers) {
    return widen(b, b.rounded(numbers, precision));
  };
  const Value dividend = rounded(x);
  const Value steps = rounded(combine(b, Op::Div, dividend, rounded(scale)));
  return map(b, {steps, zero}, [](const Operands& v) { return quantize(v[0], v[1]); });
}

/// `x` as int32, less its zero point.
Value centred(TensorBuilder& b, const Value& x, const Value& zero_point) {
  if (!zero_point) return convert(b, x, DType::Int32);
  if (zero_point.dtype() != x.dtype()) refuse("a zero point must have its tensor's type.");
  return map(b, {x, zero_point},
             [](const Operands& v) { return cast(DType::Int32, v[0]) - cast(DType::Int32, v[1]); });
}

Results import_dequantize_linear(Call& call, TensorBuilder& b) {
  const Value steps = centred(b, call.input(0, Types::Integer),
                              call.has_input(2) ? spread_parameter(call, b, 2) : Value());
  const DType type = call.dtype("output_dtype", call.input(1, Types::Float).dtype());
  return map(b, {steps, spread_parameter(call, b, 1)}, [&](const Operands& v) {
    return cast(type, cast(accumulator_type(v[1].dtype()), v[0]) * widen(v[1]));
  });
}

Results import_dynamic_quantize_linear(Call& call, TensorBuilder& b) {
  const Value x = convert(b, call.input(0, Types::Float), DType::Float32);
  const auto extreme = [&](Op op) {
    return binary(op, reduce_axes(b, op, x, axis_range(0, x.rank()), ReducedAxes::Drop)({}), 0);
  };
  const Expr low = extreme(Op::Min);
  const Expr high = extreme(Op::Max);
  const Value scale = b.scalar(select(eq(low, high), 1, (high - low) / 255));
  const Value zero = b.scalar(cast(DType::UInt8, unary(Op::Round, -low / scale({}))));
  return {map(b, x, [&](const Expr& v) { return quantize(v / scale({}), zero({})); }), scale, zero};
}

/// The integer input at `position`, less the zero point at `zero_position`. A zero point that is a
/// vector runs along `axis`.
Value integer_operand(Call& call, TensorBuilder& b, int position, int zero_position, int64_t axis) {
  const Value x = call.input(position, Types::Integer);
  if (!call.has_input(zero_position)) return centred(b, x, {});
  const Value zero = call.input(zero_position);
  return centred(b, x, zero.rank() > 1 ? expand(b, zero, x.shape()) : per_axis(b, zero, x, axis));
}

/// Integer sums back in the output's type. A scale that is a vector runs along its axis of `sums`.
Value requantize(Call& call, TensorBuilder& b, const Value& sums, int64_t x_axis, int64_t w_axis) {
  const auto scale = [&](int position, int64_t axis) {
    const Value given = convert(b, call.input(position, Types::Float), DType::Float32);
    return given.rank() > 1 ? given : per_axis(b, given, sums, axis);
  };
  const Value factor = map(b, {scale(1, x_axis), scale(4, w_axis), scale(6, x_axis)},
                           [](const Operands& v) { return v[0] * v[1] / v[2]; });
  const Value zero = per_axis(b, call.input(7, Types::Integer), sums, x_axis);
  return map(b, {sums, factor, zero},
             [](const Operands& v) { return quantize(cast(DType::Float32, v[0]) * v[1], v[2]); });
}

/// Whether float32 holds every partial sum of products of `weights`, along `depth_axes`, with 8-bit
/// data less one zero point: numbers from a range that spans 255 and includes 0.
bool sums_fit_float32(TensorBuilder& b, const Value& weights, const std::vector<int>& depth_axes) {
  constexpr int64_t kLargestWeightSum = (int64_t{1} << 24) / 255;
  const auto fits = [&](int sign) {
    const Value side =
        map(b, weights, [&](const Expr& w) { return maximum(cast(DType::Int64, w) * sign, 0); });
    const Value sums = reduce_axes(b, Op::Add, side, depth_axes);
    const Value most = reduce_axes(b, Op::Max, sums, axis_range(0, sums.rank()), ReducedAxes::Drop);
    return le(most({}), kLargestWeightSum) == boolean(true);
  };
  return weights.is_constant() && fits(1) && fits(-1);
}

/// The two sides of an integer contraction, less their zero points. Where float32 gives the very
/// same sums they are set up for that, since CPUs multiply it several times as fast as int32. The
/// weights keep an integer type, which bars the algorithms that round.
struct Factors {
  Factors(TensorBuilder& b, Value centred_data, Value centred_weights, bool are_plain_bytes,
          const std::vector<int>& depth_axes)
      : data(std::move(centred_data)), weights(std::move(centred_weights)) {
    if (!are_plain_bytes || !sums_fit_float32(b, weights, depth_axes)) return;
    data = convert(b, data, DType::Float32);
    weights = convert(b, weights, DType::Int16);
  }

  Value data;
  Value weights;
};

/// The positions of the inputs: the data is the first, and its zero point the third.
struct WeightInputs {
  int weights;
  int zero_point;
};

bool are_plain_bytes(Call& call, WeightInputs at) {
  const bool has_one_zero_point = !call.has_input(2) || call.input(2).count() == 1;
  return has_one_zero_point && size_of(call.input(0).dtype()) == 1 &&
         size_of(call.input(at.weights).dtype()) == 1;
}

Value integer_convolution(Call& call, TensorBuilder& b, WeightInputs at) {
  const Value x = integer_operand(call, b, 0, 2, 0);
  const Value w = integer_operand(call, b, at.weights, at.zero_point, 0);
  const Factors factors(b, x, w, are_plain_bytes(call, at), axis_range(1, w.rank()));
  return convert(b, convolve(call, b, factors.data, factors.weights, {}), DType::Int32);
}

Value integer_matmul(Call& call, TensorBuilder& b, WeightInputs at) {
  const Value x = integer_operand(call, b, 0, 2, -2);
  const Value w = integer_operand(call, b, at.weights, at.zero_point, -1);
  expect_least_rank(w, 1, "the second factor");
  const Factors factors(b, x, w, are_plain_bytes(call, at), {std::max(w.rank() - 2, 0)});
  return convert(b, matmul(b, factors.data, factors.weights), DType::Int32);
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

Operators quantization_operators() {
  constexpr std::string_view kWidths = "Integers of 8 bits or more.";
  return {
      {"ConvInteger", 10, import_conv_integer},
      {"DequantizeLinear", 10, import_dequantize_linear, kWidths},
      {"DynamicQuantizeLinear", 11, import_dynamic_quantize_linear},
      {"MatMulInteger", 10, import_matmul_integer},
      {"QLinearConv", 10, import_qlinear_conv},
      {"QLinearMatMul", 10, import_qlinear_matmul, kWidths},
      {"QuantizeLinear", 10, import_quantize_linear, kWidths},
  };
}

}  // namespace ingot
