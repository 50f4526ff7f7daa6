#pragma once

#include "codegen/cpu/templates/nest_loops.h"

namespace ingot::cpu {

/// How a nest uses vectors.
struct NestPlan {
  enum class Kind : uint8_t {
    Scalar,
    /// Lanes run along output axis `axis`.
    Output,
    /// Lanes run along reduction axis `axis`, and are combined at the end.
    Reduction,
    /// Values are computed along `axis`, and transposed in registers to be stored along the last.
    Transposed,
    /// The same for a last axis of a few elements, whose vectors are shuffled into one run.
    Interleaved,
    /// Lanes run along a short reduction. Those of neighbours along output axis `axis` are folded
    /// together, which leaves their results in one vector.
    Folded,
  };

  Kind kind = Kind::Scalar;
  size_t axis = 0;
  int lanes = 1;
  /// Estimated instructions for each point.
  double cost = 0;
};

/// The plan with the fewest estimated instructions, for a normalised nest.
NestPlan plan_nest(const TemplateContext& context, const Nest& nest);

/// Roughly the instructions that one point of a nest takes, with its reduction.
int64_t estimate_work(const Expr& value);

}  // namespace ingot::cpu
