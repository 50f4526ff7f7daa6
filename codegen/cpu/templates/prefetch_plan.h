#pragma once

#include <vector>

#include "codegen/cpu/templates/lookahead.h"
#include "codegen/schedule/epilogue.h"

namespace ingot::cpu {

/// What one pass of a register tile over the depth asks the cache for. Expressions may use the
/// variables of the depth's axes.
class PrefetchPlan {
 public:
  /// Before the sums: what `epilogue` will write and read for `columns` from `first_column`.
  void add_results(const Epilogue& epilogue, const Expr& first_column, int64_t columns);
  /// Share number `step` of `steps` of a burst. `ahead` must outlive the plan. If `step` moves with
  /// the depth, the share is fetched each time that the innermost loop starts.
  void add_share(const Lookahead& ahead, const Expr& step, int64_t steps);
  /// During the sums: `per_step` elements for each step of the depth, from the Load `first`.
  void add_stream(const Expr& first, int64_t per_step);

  // The three places in the tile loop. `position` fixes the axes of the loops around.
  void emit_before_loops(KernelBuilder& builder, const std::vector<Axis>& depth) const;
  void emit_before_innermost_loop(const std::vector<Axis>& depth,
                                  const Substitution& position) const;
  void emit_in_iteration(KernelBuilder& builder, const Substitution& position, int64_t steps) const;

 private:
  struct Range {
    Expr first;
    int64_t count;
  };
  struct Share {
    const Lookahead* ahead;
    Expr step;
    int64_t steps;

    bool moves_with(const std::vector<Axis>& depth) const;
  };

  std::vector<Range> results_;
  std::vector<Share> shares_;
  std::vector<Range> streams_;
};

}  // namespace ingot::cpu
