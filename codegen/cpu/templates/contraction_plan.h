#pragma once

#include "codegen/cpu/templates/panels.h"
#include "codegen/cpu/templates/row_blocks.h"
#include "codegen/cpu/templates/row_tiles.h"
#include "graph/ir/traverse.h"

namespace ingot::cpu {

/// The answers to all the choices of a direct contraction.
struct ContractionPlan {
  /// With its axes in the order of the loops. Its rows may have become one axis, and
  /// `flattened_rows` then gives each former one in terms of that.
  Contraction contraction;
  MicroKernel micro_kernel;
  ColumnPanels panels;
  Substitution flattened_rows;

  /// Whether each block of data is copied before it is multiplied.
  bool is_staged = true;
  bool on_matrices = false;
  /// A work item is one of `blocks` by `block_panels`.
  RowBlocks blocks;
  int64_t block_panels = 1;
  /// What `block_panels` becomes at run time, where the rows may be too few for all threads.
  Expr true_block_panels;
  RowTiles tiles;
  /// Whether the loop over an item's tiles of rows is outside that over its panels.
  bool rows_outer = true;
  int64_t unroll = 1;
  /// Whether a tile's epilogue runs while the matrix unit multiplies the next.
  bool overlaps_epilogue = false;
  bool prefetch_output = false;
  bool prefetch_weights = false;
  bool prefetch_data = false;
};

ContractionPlan plan_contraction(const TemplateContext& context, const Contraction& contraction);

}  // namespace ingot::cpu
