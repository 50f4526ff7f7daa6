#include "codegen/cpu/templates/register_tile.h"

#include <algorithm>
#include <bit>

#include "codegen/cpu/templates/nest.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

constexpr int kMostVectors = 8;

constexpr int kCacheWays = 8;

// Besides the sums, the shorter side's operands are held while the other's pass through one
// register. Without a fused instruction, the product needs one more.
bool fits_registers(const Target& target, TileShape shape) {
  const bool fuses =
      target.architecture != Target::Architecture::X86_64 || target.has_feature("fma");
  return shape.rows * shape.vectors + std::min(shape.rows, shape.vectors) + (fuses ? 1 : 2) <=
         target.vector_registers;
}

}  // namespace

double TileShape::cycles() const {
  constexpr double kLatency = 4.5;
  // Loads that do not bound the loop still take a little, and whole vectors the most.
  return std::max({rows * vectors / 2.0, (rows + vectors) / 2.0, kLatency}) + 0.1 * rows +
         0.3 * vectors;
}

int64_t TileShape::choose_unroll(Chooser& chooser) const {
  // A large tile hides the loop's overhead by itself. Unrolled, LLVM mixes its steps, and spills.
  return chooser.choose("unroll", {1, 2, 4, 8}, rows * vectors > 16 ? 1 : 4);
}

TileShape choose_tile(const TemplateContext& context, const TiledProduct& work) {
  struct Candidate {
    TileShape shape;
    double cycles;
  };
  // AVX-512 broadcasts within a multiply-add. Elsewhere LLVM spills taller tiles.
  const int tallest = context.target.vector_bytes >= 64 ? 16 : 8;
  std::vector<Candidate> candidates;
  for (int rows = 1; rows <= std::min<int64_t>(work.most_rows, tallest); ++rows) {
    const int64_t row_tiles = work.computed_rows(rows) / rows;
    for (int vectors = 1; vectors <= std::min<int64_t>(work.most_vectors, kMostVectors);
         ++vectors) {
      const TileShape shape{rows, vectors};
      if (!fits_registers(context.target, shape)) continue;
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
  // A tile far from the best by this count is not worth a trial.
  const double limit = 1.35 * candidates.front().cycles;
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

ColumnPanels::ColumnPanels(int64_t columns, int register_lanes, int vectors)
    : columns(columns),
      vectors(vectors),
      lanes(static_cast<int>(std::min<uint64_t>(register_lanes, std::bit_ceil<uint64_t>(columns)))),
      used_lanes(static_cast<int>(std::min<int64_t>(lanes, columns))) {}

int64_t ColumnPanels::count() const { return ceil_div(columns, width()); }

Expr ColumnPanels::first_column(const Expr& vector) const {
  return block_start(vector, used_lanes, columns);
}

std::vector<int64_t> ColumnPanels::columns_by_position() const {
  std::vector<int64_t> result;
  for (int64_t vector = 0; vector < count() * vectors; ++vector) {
    const int64_t first = first_column(vector).constant().as_integer();
    for (int lane = 0; lane < lanes; ++lane) result.push_back(std::min(first + lane, columns - 1));
  }
  return result;
}

RegisterTile::RegisterTile(KernelBuilder& builder, TileShape shape, DType type, int lanes)
    : builder_(builder), shape_(shape), lanes_(lanes) {
  for (int i = 0; i < shape.rows * shape.vectors; ++i) {
    sums_.push_back(builder.local("sum", literal(type, 0, lanes)));
  }
}

void RegisterTile::multiply_add(const Operand& row_scalar, const Operand& column_vector) const {
  std::vector<Expr> rows(shape_.rows);
  std::vector<Expr> columns(shape_.vectors);
  const auto update = [&](int r, int v) {
    if (!columns[v].has_value()) columns[v] = builder_.let("weights", column_vector(v));
    if (!rows[r].has_value()) rows[r] = builder_.let("data", broadcast(row_scalar(r), lanes_));
    builder_.assign(at(r, v), mul_add(rows[r], columns[v], at(r, v)));
  };
  for (int i = 0; i < shape_.rows * shape_.vectors; ++i) {
    if (shape_.vectors <= shape_.rows) {
      update(i / shape_.vectors, i % shape_.vectors);
    } else {
      update(i % shape_.rows, i / shape_.rows);
    }
  }
}

void unrolled_loop(KernelBuilder& builder, int64_t extent, int64_t unroll,
                   const KernelBuilder::EmitAt& step, const KernelBuilder::EmitAt& per_iteration) {
  builder.loop("step", extent / unroll, [&](const Expr& iteration) {
    if (per_iteration) per_iteration(iteration * unroll);
    for (int64_t i = 0; i < unroll; ++i) step(iteration * unroll + i);
  });
  for (int64_t i = extent - extent % unroll; i < extent; ++i) step(i);
}

}  // namespace ingot
