#include "graph/ir/index_simplifier.h"

#include <numeric>

#include "graph/ir/linear_form.h"
#include "graph/ir/polynomials.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

// Keeps the product of two divisors, or of a divisor and a remainder, far from overflow.
constexpr int64_t kLargestDivisor = int64_t{1} << 30;

Expr unsimplified(Op op, const Expr& a, const Expr& b) {
  return Expr(ExprNode{.op = op, .dtype = DType::Int64, .operands = {a, b}});
}

// The divisor of `atom`, if it is `op` of a bounded index by a positive constant.
std::optional<int64_t> divisor_of(const Expr& atom, Op op) {
  if (atom.op() != op || !atom.operand(0).range().is_bounded()) return std::nullopt;
  const int64_t divisor = atom.operand(1).as_integer().value_or(0);
  return divisor > 0 && divisor <= kLargestDivisor ? std::optional(divisor) : std::nullopt;
}

// x = unit * multiples + rest.
struct Split {
  Expr multiples;
  Expr rest;
};

Split split(const LinearForm& x, int64_t unit) {
  LinearForm multiples(floor_div(x.constant(), unit));
  LinearForm rest(floor_mod(x.constant(), unit));
  for (const auto& [atom, factor] : x.terms()) {
    if (factor % unit == 0) {
      multiples.add(atom, factor / unit);
    } else {
      rest.add(atom, factor);
    }
  }
  return {multiples.to_expr(), rest.to_expr()};
}

std::optional<int64_t> known_quotient(const Expr& x, int64_t divisor) {
  const int64_t quotient = floor_div(x.range().low, divisor);
  if (!x.range().is_bounded() || quotient != floor_div(x.range().high, divisor)) {
    return std::nullopt;
  }
  return quotient;
}

// x = unit * high + low, where `unit` divides the divisor and low is within [0, unit).
struct Digits {
  int64_t unit;
  Expr high;
  Expr low;
};

std::optional<Digits> find_digits(const Expr& x, int64_t divisor) {
  const LinearForm form(x);
  for (const LinearForm::Term& term : form.terms()) {
    const int64_t unit = std::gcd(term.factor, divisor);
    if (unit == 1) continue;
    const Split parts = split(form, unit);
    if (const auto carry = known_quotient(parts.rest, unit)) {
      return Digits{unit, parts.multiples + *carry, parts.rest - *carry * unit};
    }
  }
  return std::nullopt;
}

Expr simplify_quotient(const Expr& x, int64_t divisor) {
  if (const auto quotient = known_quotient(x, divisor)) return *quotient;
  const Split parts = split(LinearForm(x), divisor);
  if (parts.multiples != Expr(0)) return parts.multiples + floor_div(parts.rest, divisor);
  if (const auto digits = find_digits(x, divisor)) {
    return floor_div(digits->high, divisor / digits->unit);
  }
  if (const auto inner = divisor_of(x, Op::FloorDiv)) {
    return floor_div(x.operand(0), *inner * divisor);
  }
  // A size that several strided layers have shrunk.
  if (const LinearForm form(x); x.is_size() && form.terms().size() == 1) {
    const auto& [atom, factor] = form.terms().front();
    if (const auto inner = divisor_of(atom, Op::FloorDiv);
        inner && factor == 1 && divisor <= kLargestDivisor) {
      return floor_div(atom.operand(0) + form.constant() * *inner, *inner * divisor);
    }
  }
  // Remainders go outside quotients, so that each digit of a number has one form.
  if (const auto modulus = divisor_of(x, Op::FloorMod); modulus && *modulus % divisor == 0) {
    return floor_mod(floor_div(x.operand(0), divisor), *modulus / divisor);
  }
  return unsimplified(Op::FloorDiv, x, divisor);
}

Expr simplify_remainder(const Expr& x, int64_t divisor) {
  if (const auto quotient = known_quotient(x, divisor)) return x - *quotient * divisor;
  const Split parts = split(LinearForm(x), divisor);
  if (parts.multiples != Expr(0)) return floor_mod(parts.rest, divisor);
  if (const auto digits = find_digits(x, divisor)) {
    return floor_mod(digits->high, divisor / digits->unit) * digits->unit + digits->low;
  }
  if (const auto modulus = divisor_of(x, Op::FloorMod); modulus && *modulus % divisor == 0) {
    return floor_mod(x.operand(0), divisor);
  }
  return unsimplified(Op::FloorMod, x, divisor);
}

// A division by a size that is no constant. By 0 it gives 0, so no rule holds where that may be.
std::optional<Expr> simplify_by_size(Op op, const Expr& x, const Expr& divisor) {
  if (divisor.range().low <= 0 || !x.range().is_bounded()) return std::nullopt;
  const auto [quotient, rest] = divide_polynomials(x, divisor);
  if (rest.range().low >= 0 && rest.range().high < divisor.range().low) {
    return op == Op::FloorDiv ? quotient : rest;
  }
  if (quotient == Expr(0) || rest.range().low < 0) return std::nullopt;
  const Expr reduced = unsimplified(op, rest, divisor);
  return op == Op::FloorDiv ? quotient + reduced : reduced;
}

// Adds (`with` - `part`) * `factor`, if `sum` holds all of `part` * `factor`.
bool replace_part(LinearForm& sum, const Expr& part, const Expr& with, int64_t factor) {
  const LinearForm form(part);
  if (form.terms().empty()) return false;
  for (const LinearForm::Term& term : form.terms()) {
    if (sum.factor_of(term.atom) != static_cast<__int128>(term.factor) * factor) return false;
  }
  sum.add(part, -factor);
  sum.add(with, factor);
  return true;
}

// Joins two neighbouring digits of one number, which undoes a reshape:
//   x % c + c * (x / c) = x        x % c + c * (x / c % d) = x % (c * d)
bool join_digits(LinearForm& sum) {
  const std::vector<LinearForm::Term> terms = sum.terms();
  for (const auto& [low, factor] : terms) {
    const auto base = divisor_of(low, Op::FloorMod);
    if (!base || factor <= -kLargestDivisor || factor >= kLargestDivisor) continue;
    const Expr& x = low.operand(0);
    const Expr high = floor_div(x, *base);
    const auto with_low_digit = [&, low = low](const Expr& digit) {
      LinearForm both(low);
      both.add(digit, *base);
      return both.to_expr();
    };
    if (replace_part(sum, with_low_digit(high), x, factor)) return true;
    for (const LinearForm::Term& other : terms) {
      const auto modulus = divisor_of(other.atom, Op::FloorMod);
      if (modulus && other.factor == factor * *base && other.atom == floor_mod(high, *modulus) &&
          replace_part(sum, with_low_digit(other.atom), floor_mod(x, *base * *modulus), factor)) {
        return true;
      }
    }
  }
  return false;
}

// The same where the base is a size: m * (x % s) + m * s * (x / s) = m * x. An index is not
// evaluated where s is 0, since the tensor is then empty.
bool join_digits_of_sizes(LinearForm& sum) {
  const std::vector<LinearForm::Term> terms = sum.terms();
  for (const auto& [monomial, factor] : terms) {
    if (!monomial.has_symbols()) continue;
    for (const Expr& low : factors_of(monomial)) {
      if (low.op() != Op::FloorMod) continue;
      const Expr& x = low.operand(0);
      const Expr& base = low.operand(1);
      if (!base.is_size() || !base.has_symbols() || !x.range().is_bounded() ||
          (base.range().low <= 0 && x.newest_variable() == 0)) {
        continue;
      }
      Expr others = 1;
      for (const Expr& other : factors_of(monomial))
        others = other == low ? others : others * other;
      if (others * low != monomial) continue;
      LinearForm both(monomial);
      both.add(others * base * floor_div(x, base), 1);
      if (replace_part(sum, both.to_expr(), others * x, factor)) return true;
    }
  }
  return false;
}

Expr combine(const Expr& a, int64_t a_factor, const Expr& b, int64_t b_factor) {
  LinearForm sum;
  sum.add(a, a_factor);
  sum.add(b, b_factor);
  // The count is only a backstop: each join removes a remainder.
  for (int joins = 0; joins < 32 && sum.terms().size() > 1; ++joins) {
    if (!join_digits(sum) && !join_digits_of_sizes(sum)) break;
  }
  return sum.to_expr();
}

// Often tighter than its own range, since d * (x / d) lies within d - 1 below x.
Interval range_of_size(const Expr& size) {
  const LinearForm form(size);
  LinearForm loosened(form.constant());
  for (const auto& [atom, factor] : form.terms()) {
    const auto divisor = divisor_of(atom, Op::FloorDiv);
    if (divisor && factor % *divisor == 0) {
      loosened.add(atom.operand(0), factor / *divisor);
      loosened.add(unsimplified(Op::FloorMod, atom.operand(0), *divisor), -factor / *divisor);
    } else {
      loosened.add(atom, factor);
    }
  }
  const Interval other = loosened.to_expr().range();
  return {std::max(size.range().low, other.low), std::min(size.range().high, other.high)};
}

// Whether `size` is a multiple of some number, plus a constant that is not.
bool is_never_zero(const Expr& size) {
  const LinearForm form(size);
  int64_t unit = 0;
  for (const LinearForm::Term& term : form.terms()) unit = std::gcd(unit, term.factor);
  return unit > 1 && form.constant() % unit != 0;
}

bool are_sizes(const Expr& a, const Expr& b) {
  return (a.has_symbols() || b.has_symbols()) && a.is_size() && b.is_size() &&
         a.range().is_bounded() && b.range().is_bounded();
}

// The range of a - b, in which common terms cancel, or of its sign where that could wrap.
Interval difference(const Expr& a, const Expr& b) {
  Interval result;
  if (a.range().is_bounded() && b.range().is_bounded()) {
    result = are_sizes(a, b) ? range_of_size(a - b) : (a - b).range();
  }
  if (a.range().high <= b.range().low) {
    result.high = std::min<int64_t>(result.high, a.range().high < b.range().low ? -1 : 0);
  }
  if (a.range().low >= b.range().high) {
    result.low = std::max<int64_t>(result.low, a.range().low > b.range().high ? 1 : 0);
  }
  return result;
}

std::optional<Expr> simplify_ordering(Op op, const Expr& a, const Expr& b) {
  const auto [low, high] = difference(a, b);
  const auto decide = [](bool is_first, const Expr& first, bool is_second, const Expr& second) {
    return is_first ? std::optional(first) : is_second ? std::optional(second) : std::nullopt;
  };
  const bool equal = low == 0 && high == 0;
  const bool apart = low > 0 || high < 0 || (are_sizes(a, b) && is_never_zero(a - b));
  switch (op) {
    case Op::Min: return decide(high <= 0, a, low >= 0, b);
    case Op::Max: return decide(high <= 0, b, low >= 0, a);
    case Op::Lt: return decide(high < 0, boolean(true), low >= 0, boolean(false));
    case Op::Le: return decide(high <= 0, boolean(true), low > 0, boolean(false));
    default: return decide(equal, boolean(op == Op::Eq), apart, boolean(op == Op::Ne));
  }
}

}  // namespace

std::optional<Expr> simplify_index(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::Add: return combine(a, 1, b, 1);
    case Op::Sub: return combine(a, 1, b, -1);
    case Op::Mul:
      if (const auto factor = b.as_integer()) return combine(a, *factor, 0, 0);
      if (const auto factor = a.as_integer()) return combine(b, *factor, 0, 0);
      if (a.has_symbols() || b.has_symbols()) {
        if (const auto sum = multiplied_out(a, b)) return sum->to_expr();
      }
      return std::nullopt;
    case Op::FloorDiv:
    case Op::FloorMod: {
      if (b.is_size() && b.has_symbols()) return simplify_by_size(op, a, b);
      const int64_t divisor = b.as_integer().value_or(0);
      if (divisor == 1) return op == Op::FloorDiv ? a : Expr(0);
      if (divisor <= 0 || !b.range().is_bounded() || !a.range().is_bounded()) return std::nullopt;
      return op == Op::FloorDiv ? simplify_quotient(a, divisor) : simplify_remainder(a, divisor);
    }
    case Op::Min:
    case Op::Max: return simplify_ordering(op, a, b);
    default: return is_comparison(op) ? simplify_ordering(op, a, b) : std::nullopt;
  }
}

}  // namespace ingot
