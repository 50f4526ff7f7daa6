#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "graph/ir/expr.h"
#include "support/arithmetic.h"

// Sizes that are known only at run time. Each is an expression of a few *symbols*, which come from
// the inputs' shapes or from data. Tensors are dense at their true sizes, in room for their bounds.
namespace ingot {

/// The symbol for the int64 scalar `value`, which always lies within `range`. Schedules are chosen
/// for its `typical` value.
Expr symbol(const Value& value, Interval range, int64_t typical);
/// The distinct symbols in `expr`.
std::vector<Expr> symbols_in(const Expr& expr);
/// `expr` with a number for each symbol.
Expr with_symbols_at(const Expr& expr, const std::function<int64_t(const Expr& symbol)>& number);

/// The value of `size` when every symbol has its typical one. Variables count at their highest.
int64_t typical(const Expr& size);
/// For estimates: at least 1 unless it is the constant 0.
int64_t typical(const Dim& dim);
inline int64_t typical(const Axis& axis) { return typical(axis.dim()); }
Extents typical_extents(const Shape& shape);
Extents typical_extents(const std::vector<Axis>& axes);
inline int64_t typical_count(const Value& value) { return product(typical_extents(value.shape())); }
inline int64_t typical_points(const std::vector<Axis>& axes) {
  return product(typical_extents(axes));
}
/// `expr` at typical sizes, but with no symbol under 2, so that strides keep their order.
Expr at_ordering_sizes(const Expr& expr);

Indices sizes_of(const Shape& shape);
Indices sizes_of(const std::vector<Axis>& axes);
inline Indices as_sizes(const Extents& extents) { return {extents.begin(), extents.end()}; }
Expr product_of(const Indices& sizes);
inline Expr ceil_div(const Expr& size, const Expr& divisor) {
  return floor_div(size + divisor - 1, divisor);
}
inline Expr round_up(const Expr& size, const Expr& unit) { return ceil_div(size, unit) * unit; }

/// As row_major_strides() and unflatten(), at true sizes.
Indices dense_strides(const Indices& sizes);
Indices point_at(const Expr& position, const Indices& sizes);

/// A dimension of a graph's inputs that takes any of a range of sizes: its symbol times `step`,
/// plus less than a step.
struct RangedDimension {
  Expr symbol;
  Expr size;
  int64_t step = 1;

  const std::string& name() const { return symbol.source().name(); }
};

/// One for each symbol that is alone in a dimension of `inputs`, in order of appearance.
std::vector<RangedDimension> ranged_dimensions(const std::vector<Value>& inputs);

}  // namespace ingot
