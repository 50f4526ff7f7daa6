#pragma once

#include <vector>

#include "graph/ir/expr.h"
#include "graph/ir/sizes.h"

namespace ingot {

/// Axes with the expressions over them, for rewrites that change the axes but not the points.
struct IterationSpace {
  std::vector<Axis> axes;
  std::vector<Expr> expressions;
};

/// The product of the axes' bounds.
int64_t count_points(const std::vector<Axis>& axes);
Extents bounds_of(const std::vector<Axis>& axes);
Shape shape_of(const std::vector<Axis>& axes);
bool are_static(const std::vector<Axis>& axes);
/// The number of the axes' point in row-major order, at their bounds or at their true sizes.
Expr position_in(const std::vector<Axis>& axes);
Expr dense_position_in(const std::vector<Axis>& axes);

/// Drops axes of one point, and splits each axis that is divided by a factor of its extent into
/// quotient and remainder. Reshapes, groups and upsampling then index without division.
IterationSpace refine_axes(IterationSpace space);

/// Joins neighbouring axes wherever that brings in no division: where every access is contiguous
/// across the two.
IterationSpace coalesce_axes(IterationSpace space);

/// How far `address` moves per step of `axis`, on average and with all other variables at their
/// lowest. Zero where it does not depend on the axis, or depends on it through data.
double mean_stride(const Expr& address, const Axis& axis);

}  // namespace ingot
