#pragma once

#include <string>

#include "codegen/loop/kernel_builder.h"
#include "codegen/schedule/chooser.h"
#include "graph/ir/sizes.h"

namespace ingot::cpu {

/// Blocks that cover the row axes of a tiled kernel: whole inner axes, and a part of the next.
///
/// Along a static axis they are equal, and the last moves back. An axis of run-time size is cut
/// evenly, as the kernel runs, into blocks of at most `block`.
struct RowBlocks {
  /// Typical ones, along an axis of run-time size.
  Extents extents;
  Extents block;
  /// The true extents.
  Indices sizes = as_sizes(extents);
  /// A run-time block is a multiple of this along the last axis, unless it ends that axis.
  int64_t tile = 1;
  /// The threads that a run-time cut should leave equal shares to.
  int64_t threads = 1;

  /// One block, in a kernel.
  struct Place {
    Indices start;
    Indices size;
  };

  int64_t rows() const;
  /// Whether all blocks have the extents `block`.
  bool are_equal() const;
  /// How many blocks there are along each axis: typically, and in truth.
  Extents counts() const;
  Indices true_counts() const;
  /// The first row of the block at `position` within true_counts().
  Indices start(const Indices& position) const;
  Place place(KernelBuilder& builder, const Indices& position) const;
  /// The position of the block after that one, or of the last.
  Indices next(const Indices& position) const;
  bool overlap() const;
  /// The rows computed in all, with what overlapping blocks and tiles of `tile_rows` repeat.
  int64_t computed_rows(int64_t tile_rows) const;

 private:
  /// From one block to the next along an axis of run-time size.
  Expr step(size_t axis) const;
};

/// The blocks of at most about `rows` rows that repeat the least work. They hold at least one tile
/// if the extents do.
RowBlocks fit_row_blocks(const Shape& shape, int64_t rows, int64_t tile);

/// Asks `name` among fits from a quarter of `preferred_rows` to four times as many.
RowBlocks choose_row_blocks(Chooser& chooser, const std::string& name, const Shape& shape,
                            int64_t preferred_rows, int64_t tile);

}  // namespace ingot::cpu
