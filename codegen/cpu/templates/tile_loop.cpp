#include "codegen/cpu/templates/tile_loop.h"

#include "codegen/schedule/nest.h"
#include "graph/analysis/iteration_space.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

// A step's left operand number `group`: one row's, or those of two. An odd last row is doubled.
Expr load_rows(const MicroKernel& micro_kernel, const TileProduct& tile, size_t group,
               const Substitution& position) {
  std::vector<Expr> rows;
  for (int r = 0; r < micro_kernel.row_group; ++r) {
    const size_t row = std::min(group * micro_kernel.row_group + r, tile.data.size() - 1);
    rows.push_back(micro_kernel.load_data(substitute(tile.data[row], position)));
  }
  return concatenate(rows);
}

// The operands of the shorter side stay in registers while those of the other pass through.
void emit_step(KernelBuilder& builder, const MicroKernel& micro_kernel, const TileProduct& tile,
               const Substitution& position, const TileSums& sums) {
  const size_t rows = sums.size();
  const size_t vectors = sums[0].size();
  const int parts = micro_kernel.row_group;
  std::vector<Expr> data(rows);
  std::vector<Expr> weights(vectors);
  for (size_t i = 0; i < rows * vectors; ++i) {
    const size_t r = vectors <= rows ? i / vectors : i % rows;
    const size_t v = vectors <= rows ? i % vectors : i / rows;
    if (!weights[v].has_value()) {
      weights[v] = builder.let(
          "weights", micro_kernel.load_weights(substitute(tile.weights[v / parts], position),
                                               static_cast<int>(v % parts)));
    }
    if (!data[r].has_value())
      data[r] = builder.let("data", load_rows(micro_kernel, tile, r, position));
    builder.assign(sums[r][v], micro_kernel.step(data[r], weights[v], sums[r][v]));
  }
}

// From registers that each hold half a vector for two rows.
TileSums unpaired(const TileSums& pairs, size_t rows) {
  const int half = pairs[0][0].lanes() / 2;
  TileSums sums(rows);
  for (size_t r = 0; r < rows; ++r) {
    std::vector<int> pattern;
    for (int lane = 0; lane < 2 * half; ++lane) {
      pattern.push_back((lane / half * 2 + static_cast<int>(r % 2)) * half + lane % half);
    }
    for (size_t v = 0; v < pairs[0].size(); v += 2) {
      sums[r].push_back(shuffle(pairs[r / 2][v], pairs[r / 2][v + 1], pattern));
    }
  }
  return sums;
}

// How many of the axes get loops of their own. The others make up the innermost loop: short axes,
// such as the taps of a first layer, are unrolled together.
size_t count_outer_axes(const MicroKernel& micro_kernel, const TileProduct& tile) {
  const int64_t most_steps = (micro_kernel.row_group > 1 ? 1 : 8) * tile.unroll;
  const std::span<const Axis> depth = tile.depth;
  size_t outer = depth.size() - 1;
  int64_t steps = depth.back().bound();
  while (outer > 0 && depth.back().is_static() && depth[outer - 1].is_static() &&
         steps * depth[outer - 1].bound() <= most_steps) {
    steps *= depth[--outer].bound();
  }
  return outer;
}

}  // namespace

TileSums emit_tile_loop(KernelBuilder& builder, const MicroKernel& micro_kernel,
                        const TileProduct& tile) {
  tile.prefetches.emit_before_loops(builder, tile.depth);
  TileSums sums(ceil_div(std::ssize(tile.data), micro_kernel.row_group));
  for (std::vector<Expr>& row : sums) {
    while (row.size() < tile.weights.size() * micro_kernel.row_group) {
      row.push_back(builder.local("sum", literal(micro_kernel.sum_type, 0, micro_kernel.lanes)));
    }
  }

  const auto first_inner =
      tile.depth.begin() + static_cast<ptrdiff_t>(count_outer_axes(micro_kernel, tile));
  const std::vector<Axis> outer(tile.depth.begin(), first_inner);
  const std::vector<Axis> inner(first_inner, tile.depth.end());
  const Expr steps = product_of(sizes_of(inner));
  const bool is_short = are_static(inner) && count_points(inner) < 2 * tile.unroll + 2;
  const bool unrolls_all = inner.size() > 1 || (is_short && micro_kernel.row_group == 1);
  const int64_t unroll = unrolls_all ? count_points(inner) : tile.unroll;
  builder.loops(outer, [&](const Indices& point) {
    const auto position_at = [&](const Expr& step) {
      Substitution position = fix_axes(outer, point);
      position.merge(fix_axes(inner, unflatten(step, bounds_of(inner))));
      return position;
    };
    tile.prefetches.emit_before_innermost_loop(tile.depth, position_at(0));
    for_each_piece(builder, "step", steps, unroll, [&](const Expr& first, int64_t count) {
      if (count == unroll) tile.prefetches.emit_in_iteration(builder, position_at(first), unroll);
      for (int64_t i = 0; i < count; ++i) {
        emit_step(builder, micro_kernel, tile, position_at(first + i), sums);
      }
    });
  });
  return micro_kernel.row_group == 1 ? sums : unpaired(sums, tile.data.size());
}

void for_each_row_tile(KernelBuilder& builder, const Expr& rows, int height,
                       const std::function<void(const Expr&, int64_t)>& emit) {
  builder.loop("tile", floor_div(rows, height),
               [&](const Expr& tile) { emit(tile * height, height); });
  // Emits the tile of `count` rows, a multiple of `unit`, that has `after` rows behind it.
  const auto emit_rest = [&](const Expr& count, int64_t unit, const Expr& after) {
    for (int64_t size = unit; size <= count.range().high; size += unit) {
      builder.when(eq(count, size), [&] {
        emit(builder.let("first", clamp(rows - after - size, 0, rows.range().high - size)), size);
      });
    }
  };
  const Expr rest = builder.let("rest", floor_mod(rows, height));
  const Expr last = height <= 8 ? rest : floor_mod(rest, 4);
  if (height > 8) emit_rest(floor_div(rest, 4) * 4, 4, last);
  emit_rest(last, 1, 0);
}

}  // namespace ingot::cpu
