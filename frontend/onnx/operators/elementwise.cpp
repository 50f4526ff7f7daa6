// Arithmetic, logic, comparisons and casts.

#include <algorithm>
#include <limits>

#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Before opset 7, the second operand lined up with the first from `axis` on.
Value second_operand(Call& call, TensorBuilder& b, const Value& first, const Value& second) {
  if (call.opset() >= 7) return second;
  const int64_t last_axis = first.rank() - second.rank();
  const int64_t axis = call.integer("axis", last_axis);
  if (!call.flag("broadcast")) return second;
  const int64_t start = axis < 0 ? axis + first.rank() : axis;
  if (start < 0 || start > last_axis) {
    refuse_shapes("{} does not fit into {} from axis {}.", to_string(second.shape()),
                  to_string(first.shape()), axis);
  }
  return reshape(b, second, chain(second.shape(), Shape(last_axis - start, 1)));
}

/// `function` of both inputs. Half types are widened, and a float result is rounded back.
Value map_pair(Call& call, TensorBuilder& b, Types types,
               const std::function<Expr(const Expr&, const Expr&)>& function) {
  const Value x = call.input(0, types);
  const Value y = second_operand(call, b, x, call.input_like(1, x));
  return map(b, {x, y}, [&](const Operands& v) {
    const Expr result = function(widen(v[0]), widen(v[1]));
    return is_float(result.dtype()) ? cast(x.dtype(), result) : result;
  });
}

template <Op kOp, Types kTypes>
Results import_unary(Call& call, TensorBuilder& b) {
  return map(b, call.input(0, kTypes),
             [](const Expr& x) { return cast(x.dtype(), unary(kOp, widen(x))); });
}

template <Op kOp, Types kTypes>
Results import_binary(Call& call, TensorBuilder& b) {
  return map_pair(call, b, kTypes, [](const Expr& x, const Expr& y) { return binary(kOp, x, y); });
}

template <Op kOp>
Results import_mirrored(Call& call, TensorBuilder& b) {
  return map_pair(call, b, Types::Numeric,
                  [](const Expr& x, const Expr& y) { return binary(kOp, y, x); });
}

/// Floor, Ceil and Round leave an integer as it is.
template <Op kOp>
Results import_rounding(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Numeric);
  return is_float(x.dtype()) ? import_unary<kOp, Types::Float>(call, b) : x;
}

Results import_erf(Call& call, TensorBuilder& b) {
  return map(b, call.input(0, Types::Numeric), [](const Expr& x) {
    return cast(x.dtype(),
                unary(Op::Erf, is_float(x.dtype()) ? widen(x) : cast(DType::Float64, x)));
  });
}

Results import_div(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Numeric);
  const Value y = call.input_like(1, x);
  const auto are_sizes = [&](const Value& value) {
    if (!b.is_followed(value) && !(value.is_constant() && value.count() == 1)) return false;
    const std::vector<Expr> elements = b.elements(value);
    return std::all_of(elements.begin(), elements.end(),
                       [](const Expr& element) { return element.range().low >= 0; });
  };
  // The two divisions agree on sizes, and only the floor of a quotient keeps a bound.
  const Op op = are_sizes(x) && are_sizes(y) ? Op::FloorDiv : Op::Div;
  return map_pair(call, b, Types::Numeric,
                  [&](const Expr& p, const Expr& q) { return binary(op, p, q); });
}

/// The remainder with the divisor's sign, which even a zero takes.
Expr float_floor_mod(const Expr& x, const Expr& y) {
  const Expr rest = binary(Op::Rem, x, y);
  return select(eq(rest, 0), select(lt(y, 0), like(y, -0.0), like(y, 0)),
                select(ne(lt(rest, 0), lt(y, 0)), rest + y, rest));
}

Results import_mod(Call& call, TensorBuilder& b) {
  const bool truncates = call.flag("fmod");
  const Types types = truncates || call.opset() >= 28 ? Types::Numeric : Types::Integer;
  return map_pair(call, b, types, [&](const Expr& x, const Expr& y) {
    if (truncates) return binary(Op::Rem, x, y);
    return is_float(x.dtype()) ? float_floor_mod(x, y) : floor_mod(x, y);
  });
}

Results import_bit_shift(Call& call, TensorBuilder& b) {
  call.text("direction");
  const Op op = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? Op::Shl : Op::Shr;
  return map_pair(call, b, Types::Integer,
                  [&](const Expr& x, const Expr& y) { return binary(op, x, y); });
}

Expr float_power(const Expr& base, const Expr& exponent) {
  if (exponent == like(base, 1)) return base;
  if (exponent == like(base, 2)) return base * base;
  if (exponent == like(base, 3)) return base * base * base;
  if (exponent == like(base, -1)) return like(base, 1) / base;
  if (exponent != like(base, 0.5)) return binary(Op::Pow, base, exponent);
  // The power differs from the root at minus infinity and minus zero.
  return select(eq(base, like(base, -kInfinity)), like(base, kInfinity),
                unary(Op::Abs, unary(Op::Sqrt, base)));
}

/// By squaring, since a float64 would round results above 2^53.
Expr integer_power(const Expr& base, const Expr& exponent) {
  const Expr count = cast(DType::Int64, exponent);
  Expr result = integer_literal(base.dtype(), 1);
  Expr square = base;
  for (int64_t bit = 1; bit < 64; bit *= 2) {
    result = result * select(ne(count & bit, 0), square, 1);
    square = square * square;
  }
  const Expr rounded = binary(Op::Pow, cast(DType::Float64, base), cast(DType::Float64, exponent));
  return select(le(0, count) & lt(count, 64), result, cast(base.dtype(), rounded));
}

Results import_pow(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Numeric);
  // Widened apart, so that a constant exponent is a literal below.
  const Value y = widen(b, second_operand(call, b, x, call.input(1, Types::Numeric)));
  return map(b, {x, y}, [&](const Operands& v) {
    if (is_integer(x.dtype()) && is_integer(y.dtype())) return integer_power(v[0], v[1]);
    const DType type = is_float(x.dtype()) ? accumulator_type(x.dtype()) : DType::Float64;
    return cast(x.dtype(), float_power(cast(type, v[0]), cast(type, v[1])));
  });
}

Value fold_inputs(Call& call, TensorBuilder& b, Op op) {
  const std::vector<Value> inputs = call.inputs(Types::Numeric);
  Value result = widen(b, inputs.front());
  for (size_t i = 1; i < inputs.size(); ++i) result = combine(b, op, result, widen(b, inputs[i]));
  return result;
}

template <Op kOp>
Results import_variadic(Call& call, TensorBuilder& b) {
  return call.narrow(fold_inputs(call, b, kOp));
}

Results import_mean(Call& call, TensorBuilder& b) {
  return call.narrow(map(b, fold_inputs(call, b, Op::Add),
                         [&](const Expr& sum) { return sum / call.input_count(); }));
}

Results import_reciprocal(Call& call, TensorBuilder& b) {
  return call.narrow(map(b, call.real(0), [](const Expr& x) { return like(x, 1) / x; }));
}

Results import_sign(Call& call, TensorBuilder& b) {
  return call.narrow(map(b, widen(b, call.input(0, Types::Numeric)), [](const Expr& x) {
    return select(gt(x, 0), like(x, 1), select(lt(x, 0), like(x, -1), x));
  }));
}

Results import_is_nan(Call& call, TensorBuilder& b) {
  return map(b, call.real(0), [](const Expr& x) { return ne(x, x); });
}

Results import_is_inf(Call& call, TensorBuilder& b) {
  const Expr negative = boolean(call.flag("detect_negative", true));
  const Expr positive = boolean(call.flag("detect_positive", true));
  return map(b, call.real(0), [&](const Expr& x) {
    return (negative & eq(x, like(x, -kInfinity))) | (positive & eq(x, like(x, kInfinity)));
  });
}

Results import_where(Call& call, TensorBuilder& b) {
  const Value x = call.input(1);
  return map(b, {call.input(0, Types::Bool), x, call.input_like(2, x)},
             [](const Operands& v) { return select(v[0], v[1], v[2]); });
}

Value cast_input(Call& call, TensorBuilder& b, DType type) {
  // Both apply only to 8-bit floats.
  call.ignore("saturate");
  call.ignore("round_mode");
  const Value x = call.codes(0, Types::Any);
  return x.dtype() == type ? x : b.rounded(x, type);
}

Results import_cast(Call& call, TensorBuilder& b) { return cast_input(call, b, call.dtype("to")); }

Results import_cast_like(Call& call, TensorBuilder& b) {
  return cast_input(call, b, call.input(1).dtype());
}

Results import_bit_cast(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const DType type = call.dtype("to");
  if (size_of(type) != size_of(x.dtype())) {
    refuse("{} and {} differ in width.", to_string(x.dtype()), to_string(type));
  }
  if (type == x.dtype()) return x;
  if (is_half(type) || is_half(x.dtype())) refuse("the half types are not supported here.");
  if (type == DType::Bool || x.dtype() == DType::Bool) return convert(b, x, type);
  return map(b, x, [&](const Expr& v) { return bitcast(type, v); });
}

}  // namespace

Operators elementwise_operators() {
  using enum Types;
  constexpr std::string_view kSaturates = "A float outside an integer type saturates; NaN gives 0.";
  constexpr std::string_view kByZero = "An integer divisor of zero gives 0.";
  return {
      {"Abs", 6, import_unary<Op::Abs, Numeric>},
      {"Acos", 7, import_unary<Op::Acos, Float>},
      {"Acosh", 9, import_unary<Op::Acosh, Float>},
      {"Add", 6, import_binary<Op::Add, Numeric>},
      {"And", 1, import_binary<Op::And, Bool>},
      {"Asin", 7, import_unary<Op::Asin, Float>},
      {"Asinh", 9, import_unary<Op::Asinh, Float>},
      {"Atan", 7, import_unary<Op::Atan, Float>},
      {"Atanh", 9, import_unary<Op::Atanh, Float>},
      {"BitCast", 26, import_bit_cast, "Not to or from a half type."},
      {"BitShift", 11, import_bit_shift},
      {"BitwiseAnd", 18, import_binary<Op::And, Integer>},
      {"BitwiseNot", 18, import_unary<Op::Not, Integer>},
      {"BitwiseOr", 18, import_binary<Op::Or, Integer>},
      {"BitwiseXor", 18, import_binary<Op::Xor, Integer>},
      {"Cast", 6, import_cast, kSaturates},
      {"CastLike", 15, import_cast_like, kSaturates},
      {"Ceil", 6, import_rounding<Op::Ceil>},
      {"Cos", 7, import_unary<Op::Cos, Float>},
      {"Cosh", 9, import_unary<Op::Cosh, Float>},
      {"Div", 6, import_div, kByZero},
      {"Equal", 1, import_binary<Op::Eq, Any>},
      {"Erf", 9, import_erf},
      {"Exp", 6, import_unary<Op::Exp, Float>},
      {"Expm1", 29, import_unary<Op::Expm1, Float>},
      {"Floor", 6, import_rounding<Op::Floor>},
      {"Greater", 1, import_mirrored<Op::Lt>},
      {"GreaterOrEqual", 12, import_mirrored<Op::Le>},
      {"IsInf", 10, import_is_inf},
      {"IsNaN", 9, import_is_nan},
      {"Less", 1, import_binary<Op::Lt, Numeric>},
      {"LessOrEqual", 12, import_binary<Op::Le, Numeric>},
      {"Log", 6, import_unary<Op::Log, Float>},
      {"Log1p", 29, import_unary<Op::Log1p, Float>},
      {"Max", 6, import_variadic<Op::Max>},
      {"Mean", 6, import_mean},
      {"Min", 6, import_variadic<Op::Min>},
      {"Mod", 10, import_mod, kByZero},
      {"Mul", 6, import_binary<Op::Mul, Numeric>},
      {"Neg", 6, import_unary<Op::Neg, Numeric>},
      {"Not", 1, import_unary<Op::Not, Bool>},
      {"Or", 1, import_binary<Op::Or, Bool>},
      {"Pow", 1, import_pow},
      {"Reciprocal", 6, import_reciprocal},
      {"Round", 11, import_rounding<Op::Round>},
      {"Sigmoid", 6, import_unary<Op::Sigmoid, Float>},
      {"Sign", 9, import_sign},
      {"Sin", 7, import_unary<Op::Sin, Float>},
      {"Sinh", 9, import_unary<Op::Sinh, Float>},
      {"Sqrt", 6, import_unary<Op::Sqrt, Float>},
      {"Sub", 6, import_binary<Op::Sub, Numeric>},
      {"Sum", 6, import_variadic<Op::Add>},
      {"Tan", 7, import_unary<Op::Tan, Float>},
      {"Tanh", 6, import_unary<Op::Tanh, Float>},
      {"Where", 9, import_where},
      {"Xor", 1, import_binary<Op::Xor, Bool>},
  };
}

}  // namespace ingot
