#pragma once

#include <cstdint>

#include "codegen/schedule/chooser.h"
#include "graph/ir/expr.h"

namespace ingot::cpu {

/// Equal blocks that cover the row axes of a tiled kernel: whole inner axes, and a part of the
/// next.
struct RowBlocks {
  Extents extents;
  Extents block;

  int64_t rows() const;
  /// How many blocks there are along each axis.
  Extents counts() const;
  /// The first row of the block at `position` within counts().
  Indices start(const Indices& position) const;
  /// The position of the block after that one, or of the last.
  Indices next(const Indices& position) const;
  bool overlap() const;
  /// The rows computed in all, with what overlapping blocks and tiles of `tile` rows repeat.
  int64_t computed_rows(int64_t tile) const;
};

/// The blocks of at most about `rows` rows that repeat the least work. They hold at least one tile
/// if the extents do.
RowBlocks fit_row_blocks(const Extents& extents, int64_t rows, int64_t tile);

/// Asks `name` among fits from a quarter of `preferred_rows` to four times as many.
RowBlocks choose_row_blocks(Chooser& chooser, const std::string& name, const Extents& extents,
                            int64_t preferred_rows, int64_t tile);

}  // namespace ingot::cpu
