#include "graph/ir/polynomials.h"

#include <algorithm>

namespace ingot {
namespace {

constexpr size_t kMostTerms = 64;

Expr monomial_of(Indices factors) {
  std::ranges::stable_sort(factors, comes_before);
  Expr monomial = 1;
  for (size_t i = 0; i < factors.size(); ++i) {
    monomial =
        i == 0 ? factors[i] : Expr(ExprNode{.op = Op::Mul, .operands = {monomial, factors[i]}});
  }
  return monomial;
}

// With the constant as a multiple of the monomial 1.
std::vector<LinearForm::Term> all_terms(const Expr& x) {
  const LinearForm form(x);
  std::vector<LinearForm::Term> terms = form.terms();
  if (form.constant() != 0) terms.push_back({1, form.constant()});
  return terms;
}

// By degree, and then by the factors: an order that multiplication keeps.
bool is_lower(const LinearForm::Term& a, const LinearForm::Term& b) {
  const Indices left = factors_of(a.atom);
  const Indices right = factors_of(b.atom);
  if (left.size() != right.size()) return left.size() < right.size();
  return std::ranges::lexicographical_compare(left, right, comes_before);
}

std::optional<LinearForm::Term> divide_terms(const LinearForm::Term& term,
                                             const LinearForm::Term& divisor) {
  if (divisor.factor <= 0 || term.factor % divisor.factor != 0) return std::nullopt;
  Indices factors = factors_of(term.atom);
  for (const Expr& factor : factors_of(divisor.atom)) {
    const auto same = std::ranges::find(factors, factor);
    if (same == factors.end()) return std::nullopt;
    factors.erase(same);
  }
  return LinearForm::Term{monomial_of(factors), term.factor / divisor.factor};
}

}  // namespace

Indices factors_of(const Expr& monomial) {
  if (monomial == Expr(1)) return {};
  if (monomial.op() != Op::Mul || !monomial.has_symbols()) return {monomial};
  Indices factors = factors_of(monomial.operand(0));
  factors.push_back(monomial.operand(1));
  return factors;
}

std::optional<LinearForm> multiplied_out(const Expr& a, const Expr& b) {
  const std::vector<LinearForm::Term> left = all_terms(a);
  const std::vector<LinearForm::Term> right = all_terms(b);
  if (left.size() * right.size() > kMostTerms) return std::nullopt;
  LinearForm sum;
  for (const LinearForm::Term& x : left) {
    for (const LinearForm::Term& y : right) {
      Indices factors = factors_of(x.atom);
      for (const Expr& factor : factors_of(y.atom)) factors.push_back(factor);
      const uint64_t wrapped = static_cast<uint64_t>(x.factor) * static_cast<uint64_t>(y.factor);
      sum.add(monomial_of(factors), static_cast<int64_t>(wrapped));
    }
  }
  return sum;
}

Division divide_polynomials(const Expr& x, const Expr& divisor) {
  const LinearForm::Term leading = std::ranges::max(all_terms(divisor), is_lower);
  LinearForm quotient;
  LinearForm rest(x);
  for (size_t steps = 0; steps < kMostTerms; ++steps) {
    std::optional<LinearForm::Term> next;
    for (const LinearForm::Term& term : rest.terms()) {
      const auto part = divide_terms(term, leading);
      if (part && (!next || is_lower(*next, *part))) next = part;
    }
    const auto taken = next ? multiplied_out(next->atom, divisor) : std::nullopt;
    if (!next || !taken) break;
    quotient.add(next->atom, next->factor);
    rest.add(taken->to_expr(), -next->factor);
  }
  return {quotient.to_expr(), rest.to_expr()};
}

std::optional<Expr> exact_quotient(const Expr& size, const Expr& divisor) {
  if (divisor.op() == Op::Const) {
    const bool divides = divisor != Expr(0) && floor_mod(size, divisor) == Expr(0);
    return divides ? std::optional(floor_div(size, divisor)) : std::nullopt;
  }
  if (!divisor.is_size()) return std::nullopt;
  const Division division = divide_polynomials(size, divisor);
  return division.rest == Expr(0) ? std::optional(division.quotient) : std::nullopt;
}

}  // namespace ingot
