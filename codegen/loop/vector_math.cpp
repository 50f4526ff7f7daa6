#include "codegen/loop/vector_math.h"

#include <initializer_list>
#include <limits>
#include <numbers>

#include "graph/ir/traverse.h"

namespace ingot {
namespace {

// Coefficients in decimals are minimax fits of the relative error, and fractions are Taylor's.

using Coefficients = std::initializer_list<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Adding this to a small float32 rounds it to an integer, which lands in the lowest bits.
constexpr double kRounder = 1.5 * (1 << 23);
constexpr double kWideRounder = 0x1.8p52;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kPi = std::numbers::pi;

Expr number(double value) { return literal(DType::Float32, value); }
Expr wide(double value) { return literal(DType::Float64, value); }
Expr magnitude(const Expr& x) { return unary(Op::Abs, x); }
Expr root(const Expr& x) { return unary(Op::Sqrt, x); }

// Negates `x` where the highest bit of the int32 `bits` is set.
Expr flip_sign(const Expr& x, const Expr& bits) {
  const Expr sign = bits & integer_literal(DType::Int32, std::numeric_limits<int32_t>::min());
  return bitcast(DType::Float32, binary(Op::Xor, bitcast(DType::Int32, x), sign));
}

// An odd function, from its value at the magnitude of `x`.
Expr with_sign_of(const Expr& x, const Expr& value) {
  return flip_sign(value, bitcast(DType::Int32, x));
}

// From the constant term up.
Expr polynomial(const Expr& x, Coefficients coefficients) {
  Expr sum;
  for (auto c = std::rbegin(coefficients); c != std::rend(coefficients); ++c) {
    const Expr coefficient = literal(x.dtype(), *c);
    sum = sum.has_value() ? mul_add(sum, x, coefficient) : coefficient;
  }
  return sum;
}

// `whole` is x * factor rounded, and `power` is 2^(whole + bias - 127): 0 and infinity at the ends.
struct Reduction {
  Expr whole;
  Expr power;
};

Reduction split_power_of_two(const Expr& x, double factor, int bias) {
  const Expr rounded = mul_add(x, number(factor), number(kRounder + bias));
  return {rounded - number(kRounder + bias),
          bitcast(DType::Float32, binary(Op::Shl, bitcast(DType::Int32, rounded), 23))};
}

Expr exponential(const Expr& argument) {
  const Expr x = clamp(argument, number(-87.3), number(89));
  // Half the power times twice the polynomial, so that 2^128 needs no exponent of its own.
  const auto [whole, power] = split_power_of_two(x, std::numbers::log2e, 126);
  constexpr double kLn2High = 0.693359375;
  const Expr r =
      mul_add(whole, number(kLn2High - std::numbers::ln2), mul_add(whole, number(-kLn2High), x));
  return power * polynomial(r, {2, 2, 2 * 0.4999999343, 2 * 0.1666652042, 2 * 0.0416683903,
                                2 * 0.008368742411, 2 * 0.001381456385});
}

// 2^f is (even + odd) / (even - odd) for f within [-1/2, 1/2], so one division serves both that
// and the sigmoid's own.
Expr sigmoid(const Expr& argument) {
  const Expr x = clamp(argument, number(-88.7), number(88));
  const auto [whole, power] = split_power_of_two(x, -std::numbers::log2e, 127);
  const Expr f = mul_add(x, number(-std::numbers::log2e), -whole);
  const Expr even = mul_add(f, f, number(1 / 0.03993782679));
  constexpr double kOdd = 0.3465714425 / 0.03993782679;
  const Expr denominator = mul_add(f, number(-kOdd), even);
  return denominator / mul_add(mul_add(f, number(kOdd), even), power, denominator);
}

// An odd function that has reached 1, as float32 sees it, at `limit`.
Expr saturating(const Expr& x, double limit, Coefficients above, Coefficients below) {
  const Expr square = x * x;
  const Expr ratio = x * polynomial(square, above) / polynomial(square, below);
  // Far out the ratio may be NaN, and only the sign counts.
  return clamp(select(gt(square, number(limit * limit)), x, ratio), number(-1), number(1));
}

Expr hyperbolic_tangent(const Expr& x) {
  return saturating(x, 9, {1, 0.1338102787, 0.003495590705, 2.060912163e-05, 1.335470996e-08},
                    {1, 0.4671434347, 0.0258769922, 0.0003285638901, 7.776579415e-07});
}

Expr error_function(const Expr& x) {
  return saturating(
      x, 4,
      {1.128379139, 0.1935452984, 0.05310178014, 0.0038833554, 0.0002845663783, 1.986783228e-06},
      {1, 0.5048576104, 0.1153501006, 0.01520727322, 0.001185574352, 3.742020941e-05});
}

// x = 2^e * m with m near 1, and log(m) = 2 atanh((m - 1) / (m + 1)).
Expr logarithm(const Expr& x) {
  const Expr is_denormal = lt(x, number(std::numeric_limits<float>::min()));
  const Expr bits = bitcast(DType::Int32, select(is_denormal, x * (1 << 23), x));
  const Expr e = binary(Op::Shr, bits - bitcast(DType::Int32, number(std::numbers::sqrt2 / 2)), 23);
  const Expr m = bitcast(DType::Float32, bits - binary(Op::Shl, e, 23));
  const Expr s = (m - 1) / (m + 1);
  const Expr exponent = cast(DType::Float32, e) - select(is_denormal, number(23), number(0));
  const Expr result = mul_add(exponent, number(std::numbers::ln2),
                              s * polynomial(s * s, {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9}));
  const Expr at_or_below_zero = select(eq(x, 0), number(-kInfinity), number(kNan));
  return select(gt(x, 0), select(lt(x, number(kInfinity)), result, x), at_or_below_zero);
}

// The quotient undoes the rounding of 1 + x.
Expr logarithm_of_one_plus(const Expr& x) {
  const Expr sum = x + 1;
  return select(eq(sum, 1) | eq(x, number(kInfinity)), x, logarithm(sum) * (x / (sum - 1)));
}

Expr exponential_minus_one(const Expr& x) {
  const Expr series =
      x * polynomial(x, {1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320});
  return select(lt(magnitude(x), number(0.5)), series, exponential(x) - 1);
}

// (e^|x| + sign e^-|x|) / 2. It is finite for a little longer than e^|x| is.
Expr half_sum_of_exponentials(const Expr& x, double sign) {
  const Expr half_way = exponential(magnitude(x) * number(0.5));
  const Expr rising = half_way * number(0.5) * half_way;
  return rising + number(sign / 4) / rising;
}

Expr hyperbolic_cosine(const Expr& x) { return maximum(half_sum_of_exponentials(x, 1), 1); }

Expr hyperbolic_sine(const Expr& x) {
  const Expr series = x * polynomial(x * x, {1, 1. / 6, 1. / 120, 1. / 5040, 1. / 362880});
  return select(lt(magnitude(x), 1), series, with_sign_of(x, half_sum_of_exponentials(x, -1)));
}

// log(1 + excess), where that is about log(2x) and x may be too large to square.
Expr inverse_hyperbolic(const Expr& x, const Expr& excess) {
  const Expr is_large = gt(x, number(1e9));
  return logarithm_of_one_plus(select(is_large, x, excess)) +
         select(is_large, number(std::numbers::ln2), number(0));
}

Expr inverse_hyperbolic_sine(const Expr& x) {
  const Expr a = magnitude(x);
  return with_sign_of(x, inverse_hyperbolic(a, a + a * a / (root(a * a + 1) + 1)));
}

Expr inverse_hyperbolic_cosine(const Expr& x) {
  return inverse_hyperbolic(x, x - 1 + root(x - 1) * root(x + 1));
}

Expr inverse_hyperbolic_tangent(const Expr& x) {
  const Expr a = magnitude(x);
  return with_sign_of(x, logarithm_of_one_plus(a * 2 / (1 - a)) * number(0.5));
}

// Turns the angle back by 45 or 90 degrees, to within 22.5 of zero.
Expr inverse_tangent(const Expr& x) {
  const Expr a = magnitude(x);
  const auto by_angle = [&](const Expr& flat, const Expr& middle, const Expr& steep) {
    return select(gt(a, number(std::numbers::sqrt2 + 1)), steep,
                  select(gt(a, number(std::numbers::sqrt2 - 1)), middle, flat));
  };
  const Expr t = by_angle(a, a - 1, number(-1)) / by_angle(number(1), a + 1, a);
  const Expr series =
      polynomial(t * t, {1, -1. / 3, 1. / 5, -1. / 7, 1. / 9, -1. / 11, 1. / 13, -1. / 15});
  return with_sign_of(x, mul_add(t, series, by_angle(number(0), number(kPi / 4), number(kPi / 2))));
}

Expr inverse_sine(const Expr& x) { return inverse_tangent(x / root((1 - x) * (x + 1))); }
Expr inverse_cosine(const Expr& x) { return inverse_tangent(root((1 - x) / (x + 1))) * 2; }

// x is a number of quarter turns, and a rest within 45 degrees of zero.
Expr trigonometric(Op op, const Expr& x) {
  // The first part has 28 bits, so its product with the number is exact.
  constexpr double kQuarterHigh = 0x1.921fb54p0;
  constexpr double kQuarterLow = 0x1.10b4611a62633p-30;
  const Expr angle = cast(DType::Float64, x);
  const Expr rounded = mul_add(angle, wide(2 / kPi), wide(kWideRounder));
  const Expr whole = rounded - wide(kWideRounder);
  const Expr r = cast(DType::Float32, mul_add(whole, wide(-kQuarterLow),
                                              mul_add(whole, wide(-kQuarterHigh), angle)));
  const Expr sine = r * polynomial(r * r, {1, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880});
  const Expr cosine = polynomial(r * r, {1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320});

  const Expr quarters =
      cast(DType::Int32, bitcast(DType::Int64, rounded)) + (op == Op::Cos ? 1 : 0);
  const Expr is_odd = ne(quarters & 1, 0);
  const Expr near = op == Op::Tan
                        ? select(is_odd, -cosine, sine) / select(is_odd, sine, cosine)
                        : flip_sign(select(is_odd, cosine, sine), binary(Op::Shl, quarters, 30));
  const Expr is_far = ge(magnitude(x), number(0x1p24));
  return guard(horizontal(Op::Or, is_far),
               select(is_far, cast(DType::Float32, unary(op, angle)), near), near);
}

// |x|^y as 2^(y log2 |x|), in float64 since y multiplies the logarithm's error.
Expr power_of_magnitude(const Expr& x, const Expr& y) {
  const Expr a = cast(DType::Float64, magnitude(x));
  const Expr bits = bitcast(DType::Int64, a);
  const Expr e = binary(Op::Shr, bits - bitcast(DType::Int64, wide(std::numbers::sqrt2 / 2)), 52);
  const Expr m = bitcast(DType::Float64, bits - binary(Op::Shl, e, 52));
  const Expr s = (m - 1) / (m + 1);
  const Expr finite =
      mul_add(cast(DType::Float64, cast(DType::Int32, e)), wide(std::numbers::ln2),
              s * polynomial(s * s, {2, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13}));
  const Expr log = select(eq(a, 0), wide(-kInfinity), select(lt(a, wide(kInfinity)), finite, a));

  const Expr t = clamp(cast(DType::Float64, y) * log, wide(-128), wide(128));
  const Expr rounded = mul_add(t, wide(std::numbers::log2e), wide(kWideRounder + 1023));
  const Expr r = mul_add(rounded - wide(kWideRounder + 1023), wide(-std::numbers::ln2), t);
  const Expr scale = bitcast(DType::Float64, binary(Op::Shl, bitcast(DType::Int64, rounded), 52));
  return cast(DType::Float32,
              scale * polynomial(r, {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040,
                                     1. / 40320, 1. / 362880}));
}

// With the special cases of C's pow().
Expr power(const Expr& x, const Expr& y) {
  const auto is_whole = [](const Expr& value) { return eq(unary(Op::Floor, value), value); };
  const Expr is_one = eq(y, 0) | eq(x, 1) | (eq(x, -1) & eq(magnitude(y), number(kInfinity)));
  const Expr result = select(is_one, number(1), power_of_magnitude(x, y));
  const Expr is_odd = is_whole(y) & !is_whole(y * number(0.5));
  const Expr is_complex = lt(x, 0) & gt(x, number(-kInfinity)) & !is_whole(y);
  return select(is_complex, number(kNan), select(is_odd, with_sign_of(x, result), result));
}

Expr expand_power(const Expr& expr) {
  const Expr& x = expr.operand(0);
  const Expr& y = expr.operand(1);
  const auto is = [&](double exponent) {
    return y == literal(expr.dtype(), exponent, expr.lanes());
  };
  if (is(1)) return x;
  if (is(2)) return x * x;
  if (is(3)) return x * x * x;
  if (is(-1)) return 1 / x;
  if (expr.dtype() == DType::Float64) return expr;
  return cast(expr.dtype(), power(cast(DType::Float32, x), cast(DType::Float32, y)));
}

Expr expand(const Expr& expr) {
  if (expr.op() == Op::Pow) return expand_power(expr);
  if (!is_unary(expr.op()) || accumulator_type(expr.dtype()) != DType::Float32) return expr;
  const auto through = [&](const auto& function) {
    return cast(expr.dtype(), function(cast(DType::Float32, expr.operand(0))));
  };
  switch (expr.op()) {
    case Op::Exp: return through(exponential);
    case Op::Log: return through(logarithm);
    case Op::Sigmoid: return through(sigmoid);
    case Op::Tanh: return through(hyperbolic_tangent);
    case Op::Erf: return through(error_function);
    case Op::Log1p: return through(logarithm_of_one_plus);
    case Op::Expm1: return through(exponential_minus_one);
    case Op::Sinh: return through(hyperbolic_sine);
    case Op::Cosh: return through(hyperbolic_cosine);
    case Op::Asinh: return through(inverse_hyperbolic_sine);
    case Op::Acosh: return through(inverse_hyperbolic_cosine);
    case Op::Atanh: return through(inverse_hyperbolic_tangent);
    case Op::Asin: return through(inverse_sine);
    case Op::Acos: return through(inverse_cosine);
    case Op::Atan: return through(inverse_tangent);
    case Op::Sin:
    case Op::Cos:
    case Op::Tan: return through([&](const Expr& x) { return trigonometric(expr.op(), x); });
    default: return expr;
  }
}

}  // namespace

Expr expand_math(const Expr& expr) {
  return rewrite(expr, [](const Expr& part) {
    const bool is_exact_sigmoid = part.op() == Op::Sigmoid && part.dtype() == DType::Float64;
    return is_exact_sigmoid ? 1 / (1 + unary(Op::Exp, -part.operand(0))) : expand(part);
  });
}

}  // namespace ingot
