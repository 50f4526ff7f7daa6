#include "codegen/cpu/templates/row_blocks.h"

#include <algorithm>
#include <functional>
#include <map>

#include "codegen/cpu/templates/nest_loops.h"
#include "support/arithmetic.h"

namespace ingot::cpu {

namespace {

constexpr int64_t kFewestSharedRows = 24;

}  // namespace

int64_t RowBlocks::rows() const { return product(block); }

Extents RowBlocks::counts() const {
  Extents result;
  for (size_t d = 0; d < block.size(); ++d) result.push_back(ceil_div(extents[d], block[d]));
  return result;
}

bool RowBlocks::are_equal() const {
  return std::ranges::equal(sizes, block, [](const Expr& size, int64_t extent) {
    return !size.has_symbols() || extent == 1;
  });
}

Expr RowBlocks::step(size_t axis) const {
  const Expr& size = sizes[axis];
  if (block[axis] == 1) return 1;
  Expr count = ceil_div(size, block[axis]);
  const bool is_outermost = product(std::span(block).first(axis)) == 1;
  if (is_outermost && threads > 1) {
    // Less than this is not worth a thread of its own.
    const int64_t least = ceil_div(kFewestSharedRows, product(std::span(block).subspan(axis + 1)));
    count = maximum(count, minimum(round_up(count, threads), floor_div(size, least)));
  }
  const int64_t unit = axis + 1 == block.size() ? tile : 1;
  return clamp(round_up(ceil_div(size, maximum(count, 1)), unit), 1, block[axis]);
}

Indices RowBlocks::true_counts() const {
  Indices result;
  for (size_t d = 0; d < block.size(); ++d) {
    result.push_back(ceil_div(sizes[d], sizes[d].has_symbols() ? step(d) : block[d]));
    // The quotient's own range would not show that the step grows with the size.
    const int64_t most = round_up(ceil_div(sizes[d].range().high, block[d]), threads);
    result.back() = minimum(result.back(), most);
  }
  return result;
}

Indices RowBlocks::start(const Indices& position) const {
  Indices result;
  for (size_t d = 0; d < block.size(); ++d) {
    result.push_back(sizes[d].has_symbols() ? position[d] * step(d)
                                            : block_start(position[d], block[d], extents[d]));
  }
  return result;
}

RowBlocks::Place RowBlocks::place(KernelBuilder& builder, const Indices& position) const {
  Place result{start(position), as_sizes(block)};
  for (size_t d = 0; d < block.size(); ++d) {
    if (!sizes[d].has_symbols() || block[d] == 1) continue;
    result.start[d] = builder.let("start", result.start[d]);
    result.size[d] = builder.let("size", clamp(sizes[d] - result.start[d], 1, step(d)));
  }
  return result;
}

Indices RowBlocks::next(const Indices& position) const {
  const Indices all = true_counts();
  const Expr number = offset_at(position, dense_strides(all));
  return point_at(minimum(number + 1, maximum(product_of(all) - 1, 0)), all);
}

bool RowBlocks::overlap() const {
  return !std::ranges::equal(sizes, block, [](const Expr& size, int64_t extent) {
    return size.as_integer().value_or(0) % extent == 0;
  });
}

int64_t RowBlocks::computed_rows(int64_t tile_rows) const {
  if (are_equal()) return product(counts()) * round_up(rows(), tile_rows);
  // The short tiles that end a line take about half a tile more than their share. All is scaled
  // up, so that a caller may divide by the tile.
  constexpr int64_t kScale = 64;
  return product(extents) / extents.back() * (kScale * extents.back() + kScale * tile_rows / 2);
}

namespace {

// There is nothing to fit where the extents change, so this only fills the inner axes first.
RowBlocks fill_row_blocks(const Shape& shape, int64_t rows, int64_t tile) {
  RowBlocks blocks{typical_extents(shape), Extents(shape.size(), 1), sizes_of(shape), tile};
  for (size_t d = shape.size(); d-- > 0;) {
    const int64_t room = std::max<int64_t>(rows / blocks.rows(), 1);
    const bool is_last = d + 1 == shape.size();
    const int64_t extent = blocks.extents[d];
    int64_t size = ceil_div(extent, ceil_div(extent, room));
    // The outermost axis has the rest of the room, for sizes above the typical.
    if (!shape[d].is_static() && (d == 0 ? extent > 1 || is_last : size < extent)) size = room;
    if (is_last) size = shape[d].is_static() ? std::max(size, tile) : round_up(size, tile);
    blocks.block[d] = std::min(size, shape[d].bound);
  }
  return blocks;
}

}  // namespace

RowBlocks fit_row_blocks(const Shape& shape, int64_t rows, int64_t tile) {
  rows = std::max(rows, tile);
  const auto is_static = std::mem_fn(&Dim::is_static);
  if (!std::ranges::all_of(shape, is_static)) {
    // A batch of static images is taken one image at a time.
    if (shape.size() == 1 || !std::all_of(shape.begin() + 1, shape.end(), is_static) ||
        product(bounds_of(shape)) / shape[0].bound < std::max(tile, kFewestSharedRows)) {
      return fill_row_blocks(shape, rows, tile);
    }
    RowBlocks blocks = fit_row_blocks({shape.begin() + 1, shape.end()}, rows, tile);
    blocks.block.insert(blocks.block.begin(), 1);
    return {typical_extents(shape), blocks.block, sizes_of(shape)};
  }
  const Extents extents = bounds_of(shape);
  RowBlocks best{extents, extents};
  double least = std::numeric_limits<double>::infinity();
  RowBlocks trial{extents, Extents(extents.size(), 1)};
  for (size_t d = extents.size(); d-- > 0;) {
    for (int64_t size = 1; size <= extents[d]; ++size) {
      trial.block[d] = size;
      if (trial.rows() < tile) continue;
      if (4 * trial.rows() > 5 * rows && least < std::numeric_limits<double>::infinity())
        return best;
      // A block of half the wanted size must save a few percent of the work to be the better.
      const double smallness =
          static_cast<double>(rows) / static_cast<double>(std::min(rows, trial.rows()));
      const double cost = static_cast<double>(trial.computed_rows(tile)) * (1 + 0.03 * smallness);
      if (cost < least) {
        least = cost;
        best = trial;
      }
    }
  }
  return best;
}

RowBlocks choose_row_blocks(Chooser& chooser, const std::string& name, const Shape& shape,
                            int64_t preferred_rows, int64_t tile) {
  std::map<int64_t, RowBlocks> fits;
  std::vector<int64_t> options;
  for (const int64_t quarters : {1, 2, 3, 4, 6, 8, 16}) {
    RowBlocks fit = fit_row_blocks(shape, preferred_rows * quarters / 4, tile);
    options.push_back(fit.rows());
    fits.emplace(fit.rows(), std::move(fit));
  }
  return fits.at(chooser.choose(name, options, fit_row_blocks(shape, preferred_rows, tile).rows()));
}

}  // namespace ingot::cpu
