#pragma once

#include <utility>

#include "frontend/kernel/declared_sizes.h"
#include "frontend/kernel/syntax.h"

// The indices of a statement, and the arithmetic on them.
namespace ingot::kernel_language {

/// An index that runs from `first` for `count` steps. `step` says which it is at.
struct Index {
  std::string name;
  Expr first = 0;
  Dim count;
  Expr step;
};
using Scope = std::vector<Index>;

Shape shape_of(const Scope& scope);
Scope at_steps(Scope scope, const Indices& steps);
/// Null if there is none of that name.
const Index* find_index(const Scope& scope, const std::string& name);

/// The least or the greatest value of `index` over the steps of `scope`, in terms of the sizes if
/// it is affine.
Expr extreme_of(const Expr& index, const Scope& scope, bool is_greatest);

/// Turns terms into int64 expressions that cannot wrap. It keeps references to its arguments.
class IndexReader {
 public:
  IndexReader(const std::string& file, const DeclaredSizes& sizes) : file_(file), sizes_(sizes) {}

  Expr read(const Term& term, const Scope& scope) const;
  /// Splits an index of a statement's target into its name, if any, and its offset.
  std::pair<const Token*, Expr> split_target(const Term& term) const;

 private:
  const std::string& file_;
  const DeclaredSizes& sizes_;
};

}  // namespace ingot::kernel_language
