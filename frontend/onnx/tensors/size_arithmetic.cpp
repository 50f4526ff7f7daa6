#include "frontend/onnx/tensors/size_arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/ir/traverse.h"

namespace ingot {
namespace {

// Float32 holds every integer below this, and tells every quotient of two from the next integer.
constexpr int64_t kLargestExact = int64_t{1} << 23;

// The value of a float expression.
struct Ratio {
  Expr numerator;
  int64_t denominator = 1;

  // Otherwise the float is only the nearest to it, which still lies between the same integers.
  bool is_exact() const { return std::has_single_bit<uint64_t>(denominator); }
};

std::optional<Ratio> checked(const Expr& numerator, int64_t denominator) {
  const bool fits = numerator.is_size() && numerator.range().low > -kLargestExact &&
                    numerator.range().high < kLargestExact && denominator > 0 &&
                    denominator < kLargestExact;
  return fits ? std::optional(Ratio{numerator, denominator}) : std::nullopt;
}

std::optional<Ratio> ratio_of_constant(double value) {
  for (int64_t denominator = 1; denominator <= 1024; denominator *= 2) {
    const double scaled = value * static_cast<double>(denominator);
    if (scaled == std::floor(scaled) && std::abs(scaled) < kLargestExact) {
      return Ratio{static_cast<int64_t>(scaled), denominator};
    }
  }
  return std::nullopt;
}

std::optional<Ratio> combine(Op op, const Ratio& a, const Ratio& b) {
  if (!a.is_exact() || !b.is_exact()) return std::nullopt;
  const Expr left = a.numerator * b.denominator;
  const Expr right = b.numerator * a.denominator;
  const int64_t both = a.denominator * b.denominator;
  switch (op) {
    case Op::Add:
    case Op::Sub:
    case Op::Min:
    case Op::Max: return checked(binary(op, left, right), both);
    case Op::Mul: return checked(a.numerator * b.numerator, both);
    case Op::Div: return checked(left, right.as_integer().value_or(0));
    default: return std::nullopt;
  }
}

std::optional<Ratio> ratio_of(const Expr& root) {
  std::unordered_map<Expr, std::optional<Ratio>> known;
  for_each_subexpression(root, [&](const Expr& x) {
    std::optional<Ratio>& result = known[x];
    if (!is_float(x.dtype()) || is_half(x.dtype())) return;
    if (x.op() == Op::Const) result = ratio_of_constant(x.constant().as_float());
    if (x.operands().empty()) return;
    const std::optional<Ratio> a = known.at(x.operand(0));
    if (x.op() == Op::Cast) {
      result = is_float(x.operand(0).dtype()) ? a : checked(to_index(x.operand(0)), 1);
    } else if (a && (x.op() == Op::Floor || x.op() == Op::Ceil)) {
      result = Ratio{
          floor_div(a->numerator + (x.op() == Op::Ceil ? a->denominator - 1 : 0), a->denominator)};
    } else if (a && is_binary(x.op())) {
      if (const std::optional<Ratio>& b = known.at(x.operand(1))) result = combine(x.op(), *a, *b);
    }
  });
  return known.at(root);
}

/// `known` keeps an operand that is used twice, at every level, from doubling the work each time.
Expr int32_as_index(const Expr& integer, Substitution& known) {
  if (const auto found = known.find(integer); found != known.end()) return found->second;
  Expr wide = cast(DType::Int64, integer);
  const Op op = integer.op();
  if (op == Op::Cast && size_of(integer.operand(0).dtype()) >= 4)
    wide = to_index(integer.operand(0));
  if (op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Div || op == Op::FloorMod ||
      op == Op::Min || op == Op::Max) {
    wide = with_floor_division(binary(op, int32_as_index(integer.operand(0), known),
                                      int32_as_index(integer.operand(1), known)));
  }
  const bool fits = wide.range().low >= INT32_MIN && wide.range().high <= INT32_MAX;
  return known.emplace(integer, fits ? wide : cast(DType::Int64, integer)).first->second;
}

struct Span {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
};

Span span_of(std::initializer_list<double> extremes) {
  if (std::ranges::any_of(extremes, [](double x) { return std::isnan(x); })) return {};
  // Room for the rounding of each step.
  constexpr double kSlack = 1e-6;
  const auto [low, high] = std::minmax(extremes);
  return {low - kSlack * std::abs(low), high + kSlack * std::abs(high)};
}

Span span_of(const Expr& x, const std::vector<Span>& of) {
  switch (x.op()) {
    case Op::Const: {
      const double value = cast(DType::Float64, x.constant()).as_float();
      return std::isnan(value) ? Span() : Span{value, value};
    }
    case Op::Cast:
      if (is_float(x.dtype()) && !is_half(x.dtype())) return span_of({of[0].low, of[0].high});
      // A NaN becomes 0.
      if (x.dtype() != DType::Int64 &&
          !(x.dtype() == DType::Int32 && of[0].low > INT32_MIN && of[0].high < INT32_MAX))
        return {};
      return {find_all(x, Op::Load).empty() ? std::trunc(of[0].low)
                                            : std::min(std::trunc(of[0].low), 0.),
              std::max(std::trunc(of[0].high), 0.)};
    case Op::Floor: return {std::floor(of[0].low), std::floor(of[0].high)};
    case Op::Ceil: return {std::ceil(of[0].low), std::ceil(of[0].high)};
    case Op::Round: return {std::floor(of[0].low), std::ceil(of[0].high)};
    case Op::Sqrt: return span_of({std::sqrt(of[0].low), std::sqrt(of[0].high)});
    case Op::Min: return {std::min(of[0].low, of[1].low), std::min(of[0].high, of[1].high)};
    case Op::Max: return {std::max(of[0].low, of[1].low), std::max(of[0].high, of[1].high)};
    case Op::Select: return {std::min(of[1].low, of[2].low), std::max(of[1].high, of[2].high)};
    case Op::Add: return span_of({of[0].low + of[1].low, of[0].high + of[1].high});
    case Op::Sub: return span_of({of[0].low - of[1].high, of[0].high - of[1].low});
    case Op::Mul:
      return span_of({of[0].low * of[1].low, of[0].low * of[1].high, of[0].high * of[1].low,
                      of[0].high * of[1].high});
    case Op::Div:
      if (of[1].low <= 0 || !is_float(x.dtype())) return {};
      return span_of({of[0].low / of[1].low, of[0].low / of[1].high, of[0].high / of[1].low,
                      of[0].high / of[1].high});
    default: return {};
  }
}

}  // namespace

Expr with_floor_division(const Expr& expr) {
  const bool is_division = (expr.op() == Op::Div || expr.op() == Op::Rem) && expr.has_symbols();
  const auto is_plain = [](const Expr& x) { return x.is_size() && x.range().low >= 0; };
  if (!is_division || !std::ranges::all_of(expr.operands(), is_plain)) return expr;
  return binary(expr.op() == Op::Div ? Op::FloorDiv : Op::FloorMod, expr.operand(0),
                expr.operand(1));
}

Expr to_index(const Expr& number) {
  if (number.dtype() == DType::Int32) {
    Substitution known;
    return int32_as_index(number, known);
  }
  if (is_float(number.dtype()) && number.has_symbols()) {
    const std::optional<Ratio> ratio = ratio_of(number);
    if (ratio && (ratio->denominator == 1 || ratio->numerator.range().low >= 0)) {
      return floor_div(ratio->numerator, ratio->denominator);
    }
  }
  return cast(DType::Int64, number);
}

Interval range_through_floats(const Expr& index) {
  constexpr double kFar = 0x1p52;
  std::unordered_map<Expr, Span> spans;
  for_each_subexpression(index, [&](const Expr& x) {
    std::vector<Span> operands;
    for (const Expr& operand : x.operands()) operands.push_back(spans.at(operand));
    Span span = span_of(x, operands);
    if (!is_float(x.dtype())) {
      // Sums and products of integers may wrap.
      const double limit = size_of(x.dtype()) == 8 ? kFar : size_of(x.dtype()) == 4 ? INT32_MAX : 0;
      const bool may_wrap = x.op() == Op::Add || x.op() == Op::Sub || x.op() == Op::Mul;
      if (may_wrap && (span.low < (is_signed_integer(x.dtype()) ? -limit : 0) || span.high > limit))
        span = {};
      span = {std::max(std::ceil(span.low), static_cast<double>(x.range().low)),
              std::min(std::floor(span.high), static_cast<double>(x.range().high))};
    }
    spans[x] = span;
  });
  const Span span = spans.at(index);
  return {span.low > -kFar ? static_cast<int64_t>(span.low) : index.range().low,
          span.high < kFar ? static_cast<int64_t>(span.high) : index.range().high};
}

}  // namespace ingot
