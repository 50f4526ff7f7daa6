#pragma once

#include <functional>

#include "codegen/cpu/templates/row_blocks.h"
#include "codegen/loop/kernel_builder.h"

namespace ingot::cpu {

/// The work items of a tiled reduction whose choices are made.
struct Region {
  /// One block of the result.
  struct Item {
    Indices batch;
    /// A position within `rows.true_counts()`.
    Indices row_block;
    Expr column_block;
  };

  Indices batch;
  RowBlocks rows;
  Expr column_blocks = 1;
  /// Whether two items may write the same elements.
  bool overlaps = false;
  /// Whether neighbouring items should share their columns, and not their rows.
  bool columns_outermost = false;
  std::function<void(const Item&)> emit;
};

/// A phase with a work item for each of the region's.
void emit_phase(KernelBuilder& builder, const Region& region);

}  // namespace ingot::cpu
