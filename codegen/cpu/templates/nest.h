#pragma once

#include <vector>

#include "codegen/loop/vectorize.h"
#include "codegen/schedule/template.h"

namespace ingot {

/// buffer[index] = value at each point of the axes. The expressions load buffers, and `value` may
/// hold one Reduce. Every template falls back on this for work that is not its speciality.
struct Nest {
  std::vector<Axis> axes;
  Value buffer;
  Expr index;
  Expr value;
};

/// The nest of `stage`, a Compute, with its axes' variables at `indices`, which range over `axes`.
Nest nest_of(KernelBuilder& builder, const Node& stage, std::vector<Axis> axes,
             const Indices& indices);

struct NestSchedule {
  /// Vectors per iteration of the innermost loop.
  int64_t unroll = 4;
  /// About how many operations make a work item.
  int64_t grain = int64_t{1} << 16;
};

/// Emits loops, vectorised along whichever axis is the cheapest.
void emit_nest(const TemplateContext& context, Nest nest, const NestSchedule& schedule = {});

/// The same, as a phase of its own.
void emit_parallel_nest(const TemplateContext& context, Nest nest,
                        const NestSchedule& schedule = {});

/// `total` combined with `term`, by a fused multiply-add where it can be.
Expr accumulate(Op combiner, const Expr& total, const Expr& term);

/// The start of block `number` of `size` within `extent`. The last block moves back to end with
/// the extent, so it repeats some work and needs no code for a tail.
inline Expr block_start(const Expr& number, int64_t size, int64_t extent) {
  return minimum(number * size, extent - size);
}

/// Whether a last one of such blocks moves back, along any axis.
bool blocks_overlap(const Extents& extents, const Extents& block);

}  // namespace ingot
