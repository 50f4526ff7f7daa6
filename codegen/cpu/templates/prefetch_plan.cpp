#include "codegen/cpu/templates/prefetch_plan.h"

#include <algorithm>

#include "graph/ir/linear_form.h"

namespace ingot::cpu {

void PrefetchPlan::add_results(const Epilogue& epilogue, const Expr& first_column,
                               int64_t columns) {
  for (const Expr& access : epilogue.accesses()) {
    if (stride_along(access.operand(0), epilogue.column()) != 1) continue;
    results_.push_back({substitute(access, {{epilogue.column(), first_column}}), columns});
  }
}

void PrefetchPlan::add_share(const Lookahead& ahead, const Expr& step, int64_t steps) {
  shares_.push_back({&ahead, step, steps});
}

void PrefetchPlan::add_stream(const Expr& first, int64_t per_step) {
  streams_.push_back({first, per_step});
}

bool PrefetchPlan::Share::moves_with(const std::vector<Axis>& depth) const {
  return std::ranges::any_of(depth,
                             [&](const Axis& axis) { return depends_on(step, axis.variable); });
}

void PrefetchPlan::emit_before_loops(KernelBuilder& builder, const std::vector<Axis>& depth) const {
  for (const Range& range : results_) prefetch_range(builder, range.first, range.count);
  for (const Share& share : shares_) {
    if (!share.moves_with(depth)) share.ahead->fetch_share(share.step, share.steps);
  }
}

void PrefetchPlan::emit_before_innermost_loop(const std::vector<Axis>& depth,
                                              const Substitution& position) const {
  for (const Share& share : shares_) {
    if (share.moves_with(depth)) {
      share.ahead->fetch_share(substitute(share.step, position), share.steps);
    }
  }
}

void PrefetchPlan::emit_in_iteration(KernelBuilder& builder, const Substitution& position,
                                     int64_t steps) const {
  for (const Range& stream : streams_) {
    prefetch_range(builder, substitute(stream.first, position), steps * stream.count);
  }
}

}  // namespace ingot::cpu
