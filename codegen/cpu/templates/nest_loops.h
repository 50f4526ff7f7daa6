#pragma once

#include <vector>

#include "codegen/schedule/nest.h"
#include "codegen/schedule/template.h"

namespace ingot::cpu {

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

}  // namespace ingot::cpu
