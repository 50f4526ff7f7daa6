#include "codegen/cpu/templates/narrow/segments.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "graph/ir/traverse.h"

namespace ingot::cpu {
namespace {

constexpr DType kFloat = DType::Float32;
// What two AVX-512 registers hold, and one instruction picks from.
constexpr int kSegments = 32;
constexpr int kMiddle = kSegments / 2;
// Adding this to a small float32 rounds it to an integer, which lands in the lowest bits.
constexpr double kRounder = 1.5 * (1 << 23);

Expr real(double value) { return literal(kFloat, value); }

bool has_transcendental(const Expr& expr) {
  bool found = false;
  for_each_subexpression(expr, [&](const Expr& part) { found |= is_transcendental(part.op()); });
  return found;
}

/// A continuous function of one number, in float64.
struct Function {
  Expr body;
  Expr argument;

  double operator()(double x) const {
    return evaluate(body, Scalar::of_float(DType::Float64, x)).as_float();
  }

  /// Whether `expr` is made only of `argument`, constants and continuous operations.
  bool defines(const Expr& expr) const {
    const Op op = expr.op();
    if (expr == argument || op == Op::Const) return true;
    const bool is_continuous = is_transcendental(op) || op == Op::Neg || op == Op::Abs ||
                               op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Div ||
                               op == Op::Min || op == Op::Max;
    return is_continuous && expr.dtype() == kFloat &&
           std::ranges::all_of(expr.operands(), [&](const Expr& e) { return defines(e); });
  }

 private:
  Scalar evaluate(const Expr& expr, Scalar x) const {
    if (expr == argument) return x;
    if (expr.op() == Op::Const) return cast(DType::Float64, expr.constant());
    const Scalar a = evaluate(expr.operand(0), x);
    return is_unary(expr.op()) ? apply(expr.op(), a)
                               : apply(expr.op(), a, evaluate(expr.operand(1), x));
  }
};

std::optional<Function> as_activation(const Expr& expr) {
  // The walks of Function visit a shared part once for each use.
  constexpr int kMostParts = 24;
  std::vector<Expr> parts;
  for_each_subexpression(expr, [&](const Expr& part) { parts.push_back(part); });
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    if (part->dtype() != kFloat || part->op() == Op::Const || has_transcendental(*part)) continue;
    int size = 0;
    for_each_subexpression(substitute(expr, {{*part, variable("x", kFloat)}}),
                           [&](const Expr&) { ++size; });
    if (Function function{expr, *part}; size <= kMostParts && function.defines(expr))
      return function;
  }
  return std::nullopt;
}

/// From the constant term up.
using Polynomial = std::array<double, 3>;

double value_at(const Polynomial& p, double x) { return (p[2] * x + p[1]) * x + p[0]; }

Polynomial line_through(const Function& f, double a, double b) {
  const double slope = (f(b) - f(a)) / (b - a);
  return {f(a) - slope * a, slope, 0};
}

// Through Chebyshev's points, which comes close to the least possible error.
Polynomial fit(const Function& f, double centre, double width, int degree) {
  const double reach = width / 2 * (degree == 1 ? std::numbers::sqrt2 : std::numbers::sqrt3) / 2;
  const Polynomial line = line_through(f, centre - reach, centre + reach);
  if (degree == 1) return line;
  const double bend = (value_at(line, centre) - f(centre)) / (reach * reach);
  const double slope = line[1] - 2 * bend * centre;
  return {f(centre) - (bend * centre + slope) * centre, slope, bend};
}

/// Segment i is centred on (i - kMiddle) * width. The first and the last are asymptotes.
struct Segments {
  double width = 0;
  int degree = 1;
  std::array<Polynomial, kSegments> pieces{};

  Expr at(const Expr& x) const {
    const Expr rounded = mul_add(x, real(1 / width), real(kRounder + kMiddle));
    const Expr index =
        bitcast(DType::Int32, clamp(rounded, real(kRounder), real(kRounder + kSegments - 1)));
    Expr sum;
    for (int power = degree; power >= 0; --power) {
      std::vector<int> table;
      for (const Polynomial& piece : pieces) {
        table.push_back(std::bit_cast<int>(static_cast<float>(piece.at(power))));
      }
      const Expr coefficient = bitcast(kFloat, lookup(index, table));
      sum = sum.has_value() ? mul_add(sum, x, coefficient) : coefficient;
    }
    return sum;
  }
};

std::optional<Segments> try_segments(const Function& f, double width, int degree,
                                     double tolerance) {
  constexpr double kFar = 64;
  constexpr int kChecks = 8;
  Segments segments{width, degree};
  const auto is_near = [&](const Polynomial& piece, double x) {
    const double want = f(x);
    return std::abs(value_at(piece, x) - want) <= tolerance + 1e-6 * std::abs(want);
  };
  for (const int end : {0, kSegments - 1}) {
    const double sign = end == 0 ? -1 : 1;
    const Polynomial& line = segments.pieces.at(end) =
        line_through(f, sign * kFar, sign * 2 * kFar);
    double x = (end - kMiddle - sign / 2) * width;
    for (; std::abs(x) < 1e9; x *= std::abs(x) < kFar ? 1.25 : 16) {
      if (!is_near(line, x)) return std::nullopt;
    }
  }
  for (int i = 1; i < kSegments - 1; ++i) {
    const double centre = (i - kMiddle) * width;
    const Polynomial& piece = segments.pieces.at(i) = fit(f, centre, width, degree);
    for (int check = -kChecks / 2; check <= kChecks / 2; ++check) {
      if (!is_near(piece, centre + width * check / kChecks)) return std::nullopt;
    }
  }
  return segments;
}

Expr approximated(const Function& f, const Accuracy& accuracy) {
  const double size = 1.5 * std::max(std::abs(f(-1)), std::abs(f(1)));
  const double tolerance =
      accuracy.tolerance * (accuracy.scales_with_function ? std::min(size, 1.) : 1);
  // Straight segments have no relative accuracy around a zero, which a float needs.
  for (int degree = accuracy.scales_with_function ? 2 : 1; degree <= 2; ++degree) {
    for (double width = 1. / 8; width < 1.2; width *= 1.1) {
      if (const auto segments = try_segments(f, width, degree, tolerance)) {
        return segments->at(f.argument);
      }
    }
  }
  return f.body;
}

}  // namespace

Expr with_segments(const Expr& value, const Accuracy& accuracy) {
  if (value.dtype() != kFloat || !has_transcendental(value)) return value;
  if (const auto activation = as_activation(value)) return approximated(*activation, accuracy);
  const Op op = value.op();
  if (op != Op::Add && op != Op::Sub && op != Op::Mul && op != Op::Min && op != Op::Max)
    return value;
  const auto operand = [&](size_t side) {
    const Expr& other = value.operand(1 - side);
    Accuracy share = accuracy;
    if (op == Op::Mul) {
      share.tolerance /=
          other.op() == Op::Const ? std::abs(other.constant().as_float()) : accuracy.unknown_factor;
    }
    if (has_transcendental(other)) share.tolerance /= 2;
    return with_segments(value.operand(side), share);
  };
  return binary(op, operand(0), operand(1));
}

}  // namespace ingot::cpu
