#pragma once

#include "graph/ir/expr.h"

namespace ingot::cpu {

struct Accuracy {
  /// The largest absolute error of the whole expression.
  double tolerance = 0;
  /// What a factor that is not a constant is taken to be.
  double unknown_factor = 1;
  /// Whether the tolerance shrinks for a function that stays below 1 between -1 and 1.
  bool scales_with_function = false;
};

/// `value`, a float32, with each activation in it replaced by 32 straight or parabolic segments,
/// where those are accurate enough. An activation is any function of one number that holds a
/// transcendental and tends to a straight line at both ends. At infinity the segments give NaN.
Expr with_segments(const Expr& value, const Accuracy& accuracy);

}  // namespace ingot::cpu
