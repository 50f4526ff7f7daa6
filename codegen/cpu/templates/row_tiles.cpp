#include "codegen/cpu/templates/row_tiles.h"

#include "codegen/cpu/templates/matrix_loop.h"
#include "codegen/schedule/nest.h"
#include "support/arithmetic.h"

namespace ingot::cpu {

RowTiles RowTiles::for_vectors(const Extents& block, int rows) {
  RowTiles tiles;
  tiles.block_ = block;
  tiles.line_ = product(block);
  tiles.fragment_rows_ = rows;
  return tiles;
}

RowTiles RowTiles::for_matrices(const Extents& block, int most_fragments) {
  RowTiles tiles;
  tiles.block_ = block;
  tiles.line_ = block.back();
  int64_t per_line = ceil_div(tiles.line_, kMatrixRows);
  // A lone line is cut so that its tiles come out even.
  if (tiles.line_ == product(block) && per_line > most_fragments)
    per_line = round_up(per_line, most_fragments);
  tiles.fragment_rows_ = static_cast<int>(ceil_div(tiles.line_, per_line));
  const int64_t all = tiles.all_fragments();
  tiles.fragments_ = static_cast<int>(ceil_div(all, ceil_div(all, most_fragments)));
  return tiles;
}

int64_t RowTiles::fragments_per_line() const { return ceil_div(line_, fragment_rows_); }

int64_t RowTiles::all_fragments() const { return product(block_) / line_ * fragments_per_line(); }

int64_t RowTiles::count() const { return ceil_div(all_fragments(), fragments_); }

Indices RowTiles::position(const Expr& tile, const Expr& fragment, const Expr& row) const {
  const Expr number = block_start(tile, fragments_, all_fragments()) + fragment;
  const Expr along =
      block_start(floor_mod(number, fragments_per_line()), fragment_rows_, line_) + row;
  if (line_ != block_.back()) return unflatten(along, block_);
  Indices position =
      unflatten(floor_div(number, fragments_per_line()), {block_.begin(), block_.end() - 1});
  position.push_back(along);
  return position;
}

}  // namespace ingot::cpu
