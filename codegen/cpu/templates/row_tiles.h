#pragma once

#include "graph/ir/expr.h"

namespace ingot::cpu {

/// How the rows of a block are cut into *fragments*, and those gathered into tiles. A tile of
/// vector registers is one fragment, which may cross from one line of the block to the next. The
/// matrix unit takes several, and needs the rows of each to lie evenly apart: within one line.
class RowTiles {
 public:
  RowTiles() = default;
  static RowTiles for_vectors(const Extents& block, int rows);
  static RowTiles for_matrices(const Extents& block, int most_fragments);

  int64_t count() const;
  int fragments() const { return fragments_; }
  int fragment_rows() const { return fragment_rows_; }
  int rows() const { return fragments_ * fragment_rows_; }
  /// The position within the block of a row of a fragment of a tile.
  Indices position(const Expr& tile, const Expr& fragment, const Expr& row) const;

 private:
  int64_t fragments_per_line() const;
  int64_t all_fragments() const;

  Extents block_;
  /// The rows that fragments stay within: the block's last extent, or all of them.
  int64_t line_ = 1;
  int fragment_rows_ = 1;
  int fragments_ = 1;
};

}  // namespace ingot::cpu
