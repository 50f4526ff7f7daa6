#include "graph/ir/linear_form.h"

#include <algorithm>

#include "graph/ir/traverse.h"

namespace ingot {
namespace {

// Sums and products wrap, so these rules hold for any int64 data, not only for indices.
int64_t wrapping_add(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

int64_t wrapping_mul(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

Expr unsimplified(Op op, const Expr& a, const Expr& b) {
  return Expr(ExprNode{.op = op, .dtype = DType::Int64, .operands = {a, b}});
}

}  // namespace

bool comes_before(const Expr& a, const Expr& b) {
  return std::pair(a.newest_variable(), a.node().outline) <
         std::pair(b.newest_variable(), b.node().outline);
}

void LinearForm::add(const Expr& index, int64_t factor) {
  if (factor == 0) return;
  if (index.op() == Op::Const) {
    constant_ = wrapping_add(constant_, wrapping_mul(index.constant().bits(), factor));
    return;
  }
  if (index.op() == Op::Add) {
    add(index.operand(0), factor);
    add(index.operand(1), factor);
    return;
  }
  if (index.op() == Op::Mul && index.operand(1).op() == Op::Const) {
    add(index.operand(0), wrapping_mul(index.operand(1).constant().bits(), factor));
    return;
  }
  const auto same =
      std::find_if(terms_.begin(), terms_.end(), [&](const Term& t) { return t.atom == index; });
  if (same != terms_.end()) {
    same->factor = wrapping_add(same->factor, factor);
    if (same->factor == 0) terms_.erase(same);
    return;
  }
  const auto later = std::find_if(terms_.begin(), terms_.end(),
                                  [&](const Term& t) { return comes_before(index, t.atom); });
  terms_.insert(later, {index, factor});
}

int64_t LinearForm::factor_of(const Expr& atom) const {
  for (const Term& term : terms_) {
    if (term.atom == atom) return term.factor;
  }
  return 0;
}

bool LinearForm::is_affine() const {
  return std::all_of(terms_.begin(), terms_.end(), [](const Term& term) {
    return term.atom.op() == Op::Var || term.atom.is_size();
  });
}

Expr LinearForm::to_expr() const {
  Expr sum;
  for (const auto& [atom, factor] : terms_) {
    const Expr term = factor == 1 ? atom : unsimplified(Op::Mul, atom, factor);
    sum = sum.has_value() ? unsimplified(Op::Add, sum, term) : term;
  }
  if (!sum.has_value()) return constant_;
  return constant_ == 0 ? sum : unsimplified(Op::Add, sum, constant_);
}

std::optional<int64_t> stride_along(const Expr& index, const Expr& variable) {
  const LinearForm form(index);
  for (const LinearForm::Term& term : form.terms()) {
    if (term.atom != variable && depends_on(term.atom, variable)) return std::nullopt;
  }
  return form.factor_of(variable);
}

}  // namespace ingot
