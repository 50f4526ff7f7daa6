#include "codegen/loop/vector_math.h"

#include <initializer_list>
#include <limits>
#include <numbers>

#include "graph/ir/traverse.h"

namespace ingot {
namespace {

// The coefficients below are minimax fits of the relative error over the stated interval.

using Coefficients = std::initializer_list<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Adding this to a small float32 rounds it to an integer, which lands in the lowest bits.
constexpr double kRounder = 1.5 * (1 << 23);

Expr number(double value) { return literal(DType::Float32, value); }

// From the constant term up.
Expr polynomial(const Expr& x, Coefficients coefficients) {
  Expr sum;
  for (auto c = std::rbegin(coefficients); c != std::rend(coefficients); ++c) {
    sum = sum.has_value() ? mul_add(sum, x, number(*c)) : number(*c);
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
  const Expr at_or_below_zero =
      select(eq(x, 0), number(-kInfinity), number(std::numeric_limits<double>::quiet_NaN()));
  return select(gt(x, 0), select(lt(x, number(kInfinity)), result, x), at_or_below_zero);
}

Expr expand_power(const Expr& power) {
  const Expr& x = power.operand(0);
  const auto is = [&](double exponent) {
    return power.operand(1) == literal(power.dtype(), exponent, power.lanes());
  };
  if (is(1)) return x;
  if (is(2)) return x * x;
  if (is(3)) return x * x * x;
  if (is(-1)) return 1 / x;
  return power;
}

Expr expand(const Expr& expr) {
  if (expr.op() == Op::Pow) return expand_power(expr);
  if (!is_unary(expr.op()) || accumulator_type(expr.dtype()) != DType::Float32) return expr;
  const auto through = [&](Expr (*function)(const Expr&)) {
    return cast(expr.dtype(), function(cast(DType::Float32, expr.operand(0))));
  };
  switch (expr.op()) {
    case Op::Exp: return through(exponential);
    case Op::Log: return through(logarithm);
    case Op::Sigmoid: return through(sigmoid);
    case Op::Tanh: return through(hyperbolic_tangent);
    case Op::Erf: return through(error_function);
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
