#pragma once

#include <functional>

#include "codegen/cpu/templates/micro_kernel.h"

namespace ingot::cpu {

/// The accumulators of a matrix product's innermost loop: `rows` by `vectors` registers.
struct TileShape {
  int rows = 1;
  int vectors = 1;

  /// Cycles per step of the depth, on a core with two multiply-add units and two load ports.
  double cycles() const;
  /// Asks how many steps of the depth make an iteration.
  int64_t choose_unroll(Chooser& chooser, const MicroKernel& micro_kernel) const;
};

/// The product that tiles have to cover.
struct TiledWork {
  int64_t most_rows = 1;
  int64_t column_vectors = 1;
  int64_t most_vectors = column_vectors;
  /// How many panels it takes to give each thread work, where the rows alone do not.
  int64_t fewest_panels = 1;
  /// Whether the rows lie together in scratch memory.
  bool rows_are_near = false;
  /// Whether the tile must be as wide as the packed panels, which another kernel may have fixed.
  bool matches_panels = false;
  /// How many rows a kernel would compute with tiles of each height.
  std::function<int64_t(int rows)> computed_rows;
};

/// Asks for a tile that fits the target's registers. The default takes the fewest cycles.
TileShape choose_tile(const TemplateContext& context, const MicroKernel& micro_kernel,
                      const TiledWork& work);

}  // namespace ingot::cpu
