#include "codegen/cpu/templates/tile_shape.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

constexpr int kMostVectors = 8;

constexpr int kCacheWays = 8;

// Besides the sums, the shorter side's operands are held while the other's pass through one
// register.
int count_registers(const MicroKernel& micro_kernel, TileShape shape) {
  const auto left = static_cast<int>(ceil_div(shape.rows, micro_kernel.row_group));
  const int right = shape.vectors * micro_kernel.row_group;
  return left * right + std::min(left, right) + 1 + micro_kernel.temporaries;
}

}  // namespace

double TileShape::cycles() const {
  constexpr double kLatency = 4.5;
  // Loads that do not bound the loop still take a little, and whole vectors the most.
  return std::max({rows * vectors / 2.0, (rows + vectors) / 2.0, kLatency}) + 0.1 * rows +
         0.3 * vectors;
}

int64_t TileShape::choose_unroll(Chooser& chooser, const MicroKernel& micro_kernel) const {
  // A large tile hides the loop's overhead by itself. Unrolled, LLVM mixes its steps, and spills.
  const int64_t steps = micro_kernel.depth_group == 2 && is_integer(micro_kernel.sum_type) ? 2 : 4;
  return chooser.choose("unroll", {1, 2, 4, 8},
                        rows * vectors > 16 || micro_kernel.row_group > 1 ? 1 : steps);
}

TileShape choose_tile(const TemplateContext& context, const MicroKernel& micro_kernel,
                      const TiledWork& work) {
  struct Candidate {
    TileShape shape;
    double cycles;
  };
  // AVX-512 broadcasts within a multiply-add. Elsewhere LLVM spills taller tiles.
  const int tallest = context.target.vector_bytes >= 64 ? 16 : 8;
  std::vector<Candidate> candidates;
  for (int rows = 1; rows <= std::min<int64_t>(work.most_rows, tallest); ++rows) {
    if (rows % micro_kernel.row_group != 0 && rows < work.most_rows) continue;
    const int64_t row_tiles = work.computed_rows(rows) / rows;
    for (int vectors = 1; vectors <= std::min<int64_t>(work.most_vectors, kMostVectors);
         ++vectors) {
      const TileShape shape{rows, vectors};
      if (count_registers(micro_kernel, shape) > context.target.vector_registers) continue;
      const int64_t panels = ceil_div(work.column_vectors, vectors);
      // Each row is a stream of its own, and more than a cache has ways get in each other's way.
      const int crowding = work.rows_are_near || vectors == 1 ? 0 : std::max(rows - kCacheWays, 0);
      const double idleness =
          std::max(1., static_cast<double>(work.fewest_panels) / static_cast<double>(panels));
      candidates.push_back({shape, static_cast<double>(row_tiles * panels) *
                                       (shape.cycles() + 0.2 * crowding) * idleness});
    }
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.cycles < b.cycles; });
  // Weights that another kernel has packed are best read a panel at a time.
  const double best = candidates.front().cycles;
  const auto matching = std::ranges::find_if(candidates, [&](const Candidate& c) {
    return c.shape.vectors == context.shared_or("panel_vectors", 0) &&
           (work.matches_panels || c.cycles <= 1.1 * best);
  });
  if (matching != candidates.end()) std::rotate(candidates.begin(), matching, matching + 1);
  // A tile far from the best by this count is not worth a trial.
  const double limit = std::max(1.35 * best, candidates.front().cycles);
  std::erase_if(candidates, [&](const Candidate& c) { return c.cycles > limit; });

  const auto ask = [&](const char* name, int TileShape::* side) {
    std::vector<int64_t> options;
    for (const Candidate& candidate : candidates) options.push_back(candidate.shape.*side);
    const int64_t answer = context.chooser.choose(name, options, options.front());
    std::erase_if(candidates, [&](const Candidate& c) { return c.shape.*side != answer; });
  };
  ask("tile_vectors", &TileShape::vectors);
  ask("tile_rows", &TileShape::rows);
  return candidates.front().shape;
}

}  // namespace ingot::cpu
