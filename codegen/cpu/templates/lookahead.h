#pragma once

#include <vector>

#include "codegen/schedule/template.h"

namespace ingot::cpu {

/// Memory that a kernel will soon touch in a burst, as when it copies or transforms a block. Asked
/// for a little at a time during the arithmetic before, it arrives at no cost.
class Lookahead {
 public:
  explicit Lookahead(const TemplateContext& context)
      : builder_(&context.builder), least_bytes_(2 * context.target.l1_cache_bytes) {}

  /// Adds what `lowered` loads at the points of `axes`. Leaves out small buffers, and addresses
  /// that depend on data.
  void add(const std::vector<Axis>& axes, const Expr& lowered);

  /// Emits the prefetches for `step` of `steps`, which between them cover all that was added.
  void fetch_share(const Expr& step, int64_t steps) const;

 private:
  /// The cache lines of one load: at each point of `axes`, a few that share most of their address.
  struct Region {
    Value buffer;
    std::vector<Axis> axes;
    Indices lines;
  };

  KernelBuilder* builder_;
  int64_t least_bytes_;
  std::vector<Region> regions_;
};

/// Whether a task's tensors are too large to wait for it in the core's own caches.
bool streams_data(const TemplateContext& context);

/// Emits prefetches of `count` elements from the Load `first`, one per cache line.
void prefetch_range(KernelBuilder& builder, const Expr& first, int64_t count);

}  // namespace ingot::cpu
