#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "graph/ir/expr.h"

namespace ingot {

/// Calls `visit` once on each distinct subexpression, operands first.
void for_each_subexpression(const Expr& root, const std::function<void(const Expr&)>& visit);

/// The distinct subexpressions with operation `op`, operands first.
std::vector<Expr> find_all(const Expr& root, Op op);

bool depends_on(const Expr& root, const Expr& variable);

/// Rebuilds `root` from its leaves up. `rule` sees each distinct subexpression with its operands
/// already rewritten and returns what stands for it. Its result is not rewritten again.
Expr rewrite(const Expr& root, const std::function<Expr(const Expr&)>& rule);

using Substitution = std::unordered_map<Expr, Expr>;

/// Replaces all keys at once. What replaces a variable must stay within that variable's range
/// wherever the result is evaluated.
Expr substitute(const Expr& root, const Substitution& replacements);
/// Replaces each axis's variable by the index at the same position.
Expr substitute(const Expr& root, const std::vector<Axis>& axes, const Indices& indices);

}  // namespace ingot
