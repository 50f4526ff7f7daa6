#pragma once

#include "codegen/cpu/templates/nest.h"

namespace ingot {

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
  };

  Kind kind = Kind::Scalar;
  size_t axis = 0;
  int lanes = 1;
};

/// The index at which `lowered` loads its largest buffer, or 0 if it loads none.
Expr largest_address(const Expr& lowered);

/// `nest` with its axes, and its reduction's, refined, in memory order and coalesced.
Nest normalize(Nest nest);

/// The plan with the fewest estimated instructions, for a normalised nest.
NestPlan plan_nest(const TemplateContext& context, const Nest& nest);

/// Roughly the instructions that one point of a nest takes, with its reduction.
int64_t estimate_work(const Expr& value);

}  // namespace ingot
