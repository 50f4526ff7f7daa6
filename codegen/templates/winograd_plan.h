#pragma once

#include <optional>

#include "codegen/templates/register_tile.h"
#include "codegen/templates/row_blocks.h"
#include "codegen/templates/winograd_matrices.h"
#include "graph/analysis/patterns.h"

namespace ingot {

/// A contraction that Winograd's algorithm can take.
struct Convolution {
  Contraction contraction;
  Slide y;
  Slide x;
  Axis channel;
  /// The row axes that do not slide, such as the images of a batch.
  std::vector<Axis> others;
};

std::optional<Convolution> match_convolution(const TemplateContext& context,
                                             const Contraction& contraction);

struct WinogradPlan {
  WinogradForm form;
  /// How many tiles there are along the other axes, y and x.
  Extents grid;
  /// Of tiles, numbered across the grid.
  RowBlocks blocks;
  TileShape tile;
  ColumnPanels panels;
  /// The panels that are multiplied before their results are transformed back. Divides them all.
  int64_t chunk_panels = 1;
  /// Whether all inputs are transformed first, so that threads can split the columns.
  bool shares_input = false;
  int64_t unroll = 1;
  bool prefetches = false;
};

/// Asks the choices. None if the answer is the direct convolution.
std::optional<WinogradPlan> choose_winograd_plan(const TemplateContext& context,
                                                 const Convolution& convolution);

}  // namespace ingot
