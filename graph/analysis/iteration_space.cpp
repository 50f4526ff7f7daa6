#include "graph/analysis/iteration_space.h"

#include <algorithm>
#include <cmath>

#include "graph/ir/polynomials.h"
#include "graph/ir/traverse.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

bool is_division(const Expr& expr) {
  return expr.op() == Op::FloorDiv || expr.op() == Op::FloorMod;
}

void replace_in(IterationSpace& space, const Substitution& replacements) {
  for (Expr& expr : space.expressions) expr = substitute(expr, replacements);
}

// A divisor of an axis in the expressions, and what is left of its extent.
struct Factoring {
  Expr inner;
  Expr outer;
};

std::optional<Factoring> find_even_divisor(const IterationSpace& space, const Axis& axis) {
  std::optional<Factoring> found;
  if (!axis.extent.is_size()) return found;
  for (const Expr& root : space.expressions) {
    for_each_subexpression(root, [&](const Expr& expr) {
      if (!is_division(expr) || expr.operand(0) != axis.variable) return;
      const Expr& divisor = expr.operand(1);
      if (divisor.range().low < 0 || divisor.range().high <= 1 || divisor == axis.extent) return;
      const auto outer = exact_quotient(axis.extent, divisor);
      if (outer && *outer != Expr(0)) found = {divisor, *outer};
    });
  }
  return found;
}

bool is_divided(const IterationSpace& space, const Expr& variable) {
  bool divided = false;
  for (const Expr& root : space.expressions) {
    for_each_subexpression(root, [&](const Expr& expr) {
      divided = divided || (is_division(expr) && depends_on(expr, variable));
    });
  }
  return divided;
}

}  // namespace

Extents bounds_of(const std::vector<Axis>& axes) {
  Extents bounds;
  for (const Axis& axis : axes) bounds.push_back(axis.bound());
  return bounds;
}

int64_t count_points(const std::vector<Axis>& axes) { return product(bounds_of(axes)); }

Shape shape_of(const std::vector<Axis>& axes) {
  Shape shape;
  for (const Axis& axis : axes) shape.push_back(axis.dim());
  return shape;
}

bool are_static(const std::vector<Axis>& axes) {
  return std::all_of(axes.begin(), axes.end(), [](const Axis& axis) { return axis.is_static(); });
}

Expr position_in(const std::vector<Axis>& axes) {
  return flatten(indices_of(axes), row_major_strides(bounds_of(axes)));
}

Expr dense_position_in(const std::vector<Axis>& axes) {
  return offset_at(indices_of(axes), dense_strides(sizes_of(axes)));
}

IterationSpace refine_axes(IterationSpace space) {
  for (size_t d = 0; d < space.axes.size();) {
    const Axis axis = space.axes[d];
    const auto position = space.axes.begin() + static_cast<ptrdiff_t>(d);
    if (axis.extent == Expr(1)) {
      replace_in(space, {{axis.variable, 0}});
      space.axes.erase(position);
    } else if (const auto factors = find_even_divisor(space, axis)) {
      const Axis outer(axis.variable.name(), Dim::of(factors->outer));
      const Axis inner(axis.variable.name(), Dim::of(factors->inner));
      Substitution digits = {{axis.variable, outer.variable * inner.extent + inner.variable}};
      // The simplifier knows only the bound of a variable, not that it is below a symbol.
      if (!inner.is_static()) {
        digits.emplace(floor_div(axis.variable, inner.extent), outer.variable);
        digits.emplace(floor_mod(axis.variable, inner.extent), inner.variable);
      }
      replace_in(space, digits);
      *position = inner;
      space.axes.insert(position, outer);
    } else {
      ++d;
    }
  }
  return space;
}

IterationSpace coalesce_axes(IterationSpace space) {
  for (size_t d = space.axes.size(); d > 1; --d) {
    const Axis outer = space.axes[d - 2];
    const Axis inner = space.axes[d - 1];
    if (!inner.extent.is_size()) continue;
    const Axis merged(inner.variable.name(),
                      Dim(outer.bound() * inner.bound(), outer.extent * inner.extent));
    IterationSpace trial = space;
    replace_in(trial, {{outer.variable, floor_div(merged.variable, inner.extent)},
                       {inner.variable, floor_mod(merged.variable, inner.extent)}});
    if (is_divided(trial, merged.variable)) continue;
    trial.axes[d - 2] = merged;
    trial.axes.erase(trial.axes.begin() + static_cast<ptrdiff_t>(d - 1));
    space = std::move(trial);
  }
  return space;
}

double mean_stride(const Expr& address, const Axis& axis) {
  if (axis.bound() <= 1 || !depends_on(address, axis.variable)) return 0;
  if (address.has_symbols()) {
    const int64_t extent = std::min(at_ordering_sizes(axis.extent).range().high, axis.bound());
    return mean_stride(at_ordering_sizes(address), {axis.variable, std::max<int64_t>(extent, 2)});
  }
  Substitution corner;
  for (const Expr& variable : find_all(address, Op::Var)) {
    if (variable.range().is_bounded()) corner.emplace(variable, variable.range().low);
  }
  // An index from data may be the result of a reduction, whose own variables stay.
  for (const Expr& reduction : find_all(address, Op::Reduce)) {
    for (const Axis& inner : reduction_axes(reduction)) corner.erase(inner.variable);
  }
  const Expr first = substitute(address, corner);
  corner[axis.variable] = axis.bound() - 1;
  const int64_t distance = (substitute(address, corner) - first).as_integer().value_or(0);
  return std::abs(static_cast<double>(distance)) / static_cast<double>(axis.bound() - 1);
}

}  // namespace ingot
