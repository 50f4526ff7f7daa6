#include "codegen/cpu/templates/row_blocks.h"

#include <algorithm>
#include <map>

#include "codegen/cpu/templates/nest_loops.h"
#include "support/arithmetic.h"

namespace ingot::cpu {

int64_t RowBlocks::rows() const { return product(block); }

Extents RowBlocks::counts() const {
  Extents result;
  for (size_t d = 0; d < block.size(); ++d) result.push_back(ceil_div(extents[d], block[d]));
  return result;
}

Indices RowBlocks::start(const Indices& position) const {
  Indices result;
  for (size_t d = 0; d < block.size(); ++d) {
    result.push_back(block_start(position[d], block[d], extents[d]));
  }
  return result;
}

Indices RowBlocks::next(const Indices& position) const {
  const Expr number = flatten(position, row_major_strides(counts()));
  return unflatten(minimum(number + 1, product(counts()) - 1), counts());
}

bool RowBlocks::overlap() const { return blocks_overlap(extents, block); }

int64_t RowBlocks::computed_rows(int64_t tile) const {
  return product(counts()) * round_up(rows(), tile);
}

RowBlocks fit_row_blocks(const Extents& extents, int64_t rows, int64_t tile) {
  rows = std::max(rows, tile);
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

RowBlocks choose_row_blocks(Chooser& chooser, const std::string& name, const Extents& extents,
                            int64_t preferred_rows, int64_t tile) {
  std::map<int64_t, RowBlocks> fits;
  std::vector<int64_t> options;
  for (const int64_t quarters : {1, 2, 3, 4, 6, 8, 16}) {
    RowBlocks fit = fit_row_blocks(extents, preferred_rows * quarters / 4, tile);
    options.push_back(fit.rows());
    fits.emplace(fit.rows(), std::move(fit));
  }
  return fits.at(
      chooser.choose(name, options, fit_row_blocks(extents, preferred_rows, tile).rows()));
}

}  // namespace ingot::cpu
