#include "graph/analysis/iteration_space.h"

#include <algorithm>
#include <cmath>

#include "graph/ir/traverse.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

bool is_division(const Expr& expr) {
  return expr.op() == Op::FloorDiv || expr.op() == Op::FloorMod;
}

void apply(IterationSpace& space, const Substitution& replacements) {
  for (Expr& expr : space.expressions) expr = substitute(expr, replacements);
}

// A divisor of `axis` in the expressions that splits it evenly, or 0.
int64_t find_even_divisor(const IterationSpace& space, const Axis& axis) {
  int64_t found = 0;
  for (const Expr& root : space.expressions) {
    for_each_subexpression(root, [&](const Expr& expr) {
      if (!is_division(expr) || expr.operand(0) != axis.variable) return;
      const int64_t divisor = expr.operand(1).as_integer().value_or(0);
      if (divisor > 1 && divisor < axis.bound() && axis.bound() % divisor == 0) found = divisor;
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

bool are_static(const std::vector<Axis>& axes) {
  return std::all_of(axes.begin(), axes.end(), [](const Axis& axis) { return axis.is_static(); });
}

Expr position_in(const std::vector<Axis>& axes) {
  return flatten(indices_of(axes), row_major_strides(bounds_of(axes)));
}

IterationSpace refine_axes(IterationSpace space) {
  for (size_t d = 0; d < space.axes.size();) {
    const Axis axis = space.axes[d];
    const auto position = space.axes.begin() + static_cast<ptrdiff_t>(d);
    if (axis.extent == Expr(1)) {
      apply(space, {{axis.variable, 0}});
      space.axes.erase(position);
    } else if (const int64_t divisor = axis.is_static() ? find_even_divisor(space, axis) : 0) {
      const Axis outer(axis.variable.name(), axis.bound() / divisor);
      const Axis inner(axis.variable.name(), divisor);
      apply(space, {{axis.variable, outer.variable * divisor + inner.variable}});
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
    if (!outer.is_static() || !inner.is_static()) continue;
    const Axis merged(inner.variable.name(), outer.bound() * inner.bound());
    IterationSpace trial = space;
    apply(trial, {{outer.variable, floor_div(merged.variable, inner.bound())},
                  {inner.variable, floor_mod(merged.variable, inner.bound())}});
    if (is_divided(trial, merged.variable)) continue;
    trial.axes[d - 2] = merged;
    trial.axes.erase(trial.axes.begin() + static_cast<ptrdiff_t>(d - 1));
    space = std::move(trial);
  }
  return space;
}

double mean_stride(const Expr& address, const Axis& axis) {
  if (axis.bound() <= 1 || !depends_on(address, axis.variable)) return 0;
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
