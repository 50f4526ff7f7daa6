#pragma once

#include <optional>

#include "graph/ir/expr.h"

namespace ingot {

/// A simpler form of a binary operation on two scalar int64 expressions, if a rule applies. Sums
/// always get their canonical form. Rules that reason about magnitudes need bounded operands.
std::optional<Expr> simplify_index(Op op, const Expr& a, const Expr& b);

}  // namespace ingot
