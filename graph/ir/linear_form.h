#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/ir/expr.h"

namespace ingot {

/// An int64 expression as a constant plus multiples of atoms. An atom is anything but a sum or a
/// constant multiple. Terms are in a canonical order, with the newest variables last.
class LinearForm {
 public:
  struct Term {
    Expr atom;
    int64_t factor;
  };

  LinearForm() = default;
  explicit LinearForm(const Expr& index) { add(index, 1); }

  /// Adds `factor` times `index`.
  void add(const Expr& index, int64_t factor);

  const std::vector<Term>& terms() const { return terms_; }
  int64_t constant() const { return constant_; }
  int64_t factor_of(const Expr& atom) const;
  /// Whether every atom is a variable or a size.
  bool is_affine() const;

  Expr to_expr() const;

 private:
  std::vector<Term> terms_;
  int64_t constant_ = 0;
};

/// Whether the atom `a` comes before `b` in the canonical order.
bool comes_before(const Expr& a, const Expr& b);

/// By how much `index` grows when `variable` grows by one, if that is a constant.
std::optional<int64_t> stride_along(const Expr& index, const Expr& variable);

}  // namespace ingot
