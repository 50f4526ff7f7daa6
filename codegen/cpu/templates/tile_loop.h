#pragma once

#include <functional>
#include <vector>

#include "codegen/cpu/templates/micro_kernel.h"
#include "codegen/cpu/templates/prefetch_plan.h"

namespace ingot::cpu {

/// The product that one register tile sums. Every matrix product on a CPU goes through this.
struct TileProduct {
  /// Outermost first. The innermost axis counts steps of the micro-kernel.
  std::vector<Axis> depth;
  /// For each row and for each vector of columns: the Load of the first element of a step.
  std::vector<Expr> data;
  std::vector<Expr> weights;
  /// Steps per iteration.
  int64_t unroll = 1;
  PrefetchPlan prefetches;
};

/// The finished sums, by row and then by vector.
using TileSums = std::vector<std::vector<Expr>>;

TileSums emit_tile_loop(KernelBuilder& builder, const MicroKernel& micro_kernel,
                        const TileProduct& tile);

/// Covers a run-time number of `rows` with tiles of `height`, and the rest with one shorter tile,
/// or two where tiles are tall. Each is another pass over the weights.
void for_each_row_tile(KernelBuilder& builder, const Expr& rows, int height,
                       const std::function<void(const Expr& first, int64_t count)>& emit);

}  // namespace ingot::cpu
