// Matrix products and direct convolutions. A work item is a block of rows by some panels of
// columns. Its register tiles each run over the whole depth, then through the epilogue.

#include <algorithm>
#include <deque>
#include <functional>

#include "codegen/cpu/templates/bilinear/algorithms.h"
#include "codegen/cpu/templates/block_weights.h"
#include "codegen/cpu/templates/contraction_plan.h"
#include "codegen/cpu/templates/matrix_loop.h"
#include "codegen/cpu/templates/narrow/epilogue.h"
#include "codegen/cpu/templates/panels.h"
#include "codegen/cpu/templates/staging.h"
#include "codegen/cpu/templates/templates.h"
#include "codegen/cpu/templates/tile_loop.h"
#include "codegen/schedule/nest.h"
#include "graph/analysis/iteration_space.h"
#include "graph/ir/linear_form.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

class ContractionKernel {
 public:
  ContractionKernel(TemplateContext& context, const Contraction& contraction,
                    const BlockWeights* blocks)
      : context_(context),
        builder_(context.builder),
        plan_(plan_contraction(context, contraction)),
        c_(plan_.contraction),
        epilogue_(make_epilogue(context, contraction, context.task.outputs()[0])
                      .at(plan_.flattened_rows)),
        weights_(blocks != nullptr ? PackedWeights(builder_, *blocks, plan_.panels)
                                   : PackedWeights(context, plan_.micro_kernel, contraction,
                                                   c_.depth, plan_.panels)) {}

  Region region() {
    const Expr column_blocks = ceil_div(plan_.panels.true_count(), plan_.true_block_panels);
    // Neighbouring items share the larger operand, so that each thread reads only a part of it.
    return {
        .batch = sizes_of(c_.batch),
        .rows = plan_.blocks,
        .column_blocks = column_blocks,
        .overlaps = plan_.blocks.overlap() || (column_blocks != Expr(1) && plan_.panels.overlap()),
        .columns_outermost = typical(c_.column) > typical_points(c_.rows),
        .emit = std::bind_front(&ContractionKernel::emit_item, this)};
  }

  void emit_item(const Region::Item& item) {
    const Substitution batch = fix_axes(c_.batch, item.batch);
    const Expr data = substitute(c_.data, batch);
    const RowBlocks::Place rows = plan_.blocks.place(builder_, item.row_block);
    const Expr most_panels = builder_.let("panels", plan_.true_block_panels);
    const Expr first_panel = item.column_block * most_panels;
    Block block{.start = rows.start,
                .size = rows.size,
                .batch_number = offset_at(item.batch, dense_strides(sizes_of(c_.batch))),
                .first_panel = first_panel,
                .panels = minimum(most_panels, plan_.panels.true_count() - first_panel),
                .data = load_block(data, rows),
                .epilogue = epilogue_.at(batch),
                .upcoming = Lookahead(context_)};
    if (plan_.is_staged && plan_.prefetch_data && product(plan_.blocks.counts()) > 1) {
      const Indices next =
          builder_.let_all("next", plan_.blocks.start(plan_.blocks.next(item.row_block)));
      announce_block(context_, data, c_.window_axes, ranges_of({next, rows.size}), block.upcoming);
    }
    if (plan_.overlaps_epilogue) {
      emit_overlapped_tiles(block);
      return;
    }
    const auto for_panels = [&](const KernelBuilder::EmitAt& body) {
      builder_.loop("panel", block.panels, body);
    };
    if (plan_.rows_outer) {
      for_each_tile(block, [&](const RowTile& rows_of_tile) {
        for_panels([&](const Expr& panel) { emit_tile(block, {rows_of_tile, panel}); });
      });
    } else {
      for_panels([&](const Expr& panel) {
        weights_.prepare(builder_, first_panel + panel);
        for_each_tile(
            block, [&](const RowTile& rows_of_tile) { emit_tile(block, {rows_of_tile, panel}); });
      });
    }
  }

 private:
  // What a tile needs to know of its work item.
  struct Block {
    /// Its first row and its extent, along each row axis.
    Indices start;
    Indices size;
    Expr batch_number;
    Expr first_panel;
    Expr panels;
    /// The data as a buffer load, with the row axes counted from `start`.
    Expr data;
    Epilogue epilogue;
    /// What the next item will copy.
    Lookahead upcoming;
  };

  // The rows of one tile of a block.
  struct RowTile {
    Expr number;
    int rows;
    /// For a piece of a line, its first row. Otherwise the plan's tiles say where each row is.
    Indices first;
  };

  struct TilePlace {
    RowTile rows;
    Expr panel;
  };

  RowTile whole_tile(const Expr& number) const { return {number, plan_.tiles.rows()}; }

  Indices position_of(const RowTile& tile, const Expr& fragment, const Expr& row) const {
    if (tile.first.empty()) return plan_.tiles.position(tile.number, fragment, row);
    Indices position = tile.first;
    position.back() = position.back() + row;
    return position;
  }

  // Whether the row at `position` lies within a block that may be smaller than the planned one.
  static Expr exists(const Block& block, const Indices& position) {
    Expr inside = boolean(true);
    for (size_t d = 0; d < position.size(); ++d) {
      if (block.size[d].op() != Op::Const) inside = inside & lt(position[d], block.size[d]);
    }
    return inside;
  }

  void for_each_tile(const Block& block, const std::function<void(const RowTile&)>& body) {
    if (plan_.blocks.are_equal() || plan_.on_matrices) {
      builder_.loop("tile", plan_.tiles.count(), [&](const Expr& number) {
        Expr has_rows = boolean(false);
        for (int f = 0; f < plan_.tiles.fragments(); ++f) {
          has_rows = has_rows | exists(block, plan_.tiles.position(number, f, 0));
        }
        builder_.when(has_rows, [&] { body(whole_tile(number)); });
      });
      return;
    }
    std::vector<Axis> lines;
    for (size_t d = 0; d + 1 < block.size.size(); ++d) {
      lines.emplace_back("line", Dim::of(block.size[d]));
    }
    const int height = plan_.tiles.rows();
    builder_.loops(lines, [&](const Indices& line) {
      for_each_row_tile(builder_, block.size.back(), height, [&](const Expr& at, int64_t rows) {
        Indices first = line;
        first.push_back(at);
        const Expr number =
            floor_div(flatten(first, row_major_strides(plan_.blocks.block)), height);
        body({number, static_cast<int>(rows), first});
      });
    });
  }

  int64_t group() const { return plan_.micro_kernel.depth_group; }

  std::vector<AxisRange> ranges_of(const RowBlocks::Place& rows) const {
    std::vector<AxisRange> ranges;
    for (size_t d = 0; d < c_.rows.size(); ++d) {
      ranges.push_back({c_.rows[d].variable, rows.start[d], Dim::of(rows.size[d])});
    }
    for (const Axis& axis : c_.depth) ranges.push_back({axis.variable, 0, axis.dim()});
    return ranges;
  }

  Expr load_block(const Expr& data, const RowBlocks::Place& rows) {
    if (!plan_.is_staged) return block_in_place(builder_, data, ranges_of(rows));
    // Zeros in the weights cancel what a last group that is not full reads on into.
    const Grouping grouping{group() > 1 ? c_.depth.back().variable : Expr(),
                            plan_.micro_kernel.depth_group};
    return stage_block(context_, data, plan_.micro_kernel.data_type, c_.window_axes,
                       ranges_of(rows), grouping);
  }

  // The steps of the micro-kernel, with the first element of data and the weights' step at each.
  IterationSpace steps_over(const Expr& data) const {
    IterationSpace space{c_.depth, {data, weights_.step()}};
    const Axis& grouped = c_.depth.back();
    space.axes.back() = Axis(grouped.variable.name(), Dim::of(ceil_div(grouped.extent, group())));
    for (Expr& expr : space.expressions) {
      expr = substitute(expr, {{grouped.variable, space.axes.back().variable * group()}});
    }
    IterationSpace joined = coalesce_axes(space);
    if (joined.axes.empty()) return space;
    // The matrix unit needs an innermost axis along which both operands go on without a gap.
    const Expr& innermost = joined.axes.back().variable;
    const bool is_contiguous =
        stride_along(joined.expressions[0].operand(0), innermost) == group() &&
        stride_along(joined.expressions[1], innermost) == 1;
    return plan_.on_matrices && !is_contiguous ? space : joined;
  }

  TileProduct product_of(const Block& block, const TilePlace& place) const {
    const Expr first_vector = (block.first_panel + place.panel) * plan_.panels.vectors;
    const IterationSpace space = steps_over(block.data);
    const Expr& data = space.expressions[0];
    const Expr& step = space.expressions[1];

    TileProduct tile{.depth = space.axes, .unroll = plan_.unroll};
    for (int f = 0; f < plan_.tiles.fragments(); ++f) {
      for (int r = 0; r < (plan_.on_matrices ? 1 : place.rows.rows); ++r) {
        tile.data.push_back(substitute(data, c_.rows, position_of(place.rows, f, r)));
      }
    }
    for (int v = 0; v < plan_.panels.vectors; ++v) {
      tile.weights.push_back(weights_.load(block.batch_number, first_vector + v, step));
    }
    if (place.rows.rows == plan_.tiles.rows())
      tile.prefetches = plan_prefetches(block, place, data);
    // A short tile has no time to spare for that.
    if (plan_.prefetch_weights && 2 * place.rows.rows >= plan_.tiles.rows())
      prefetch_next_panel(block, place, step, tile.prefetches);
    return tile;
  }

  void emit_tile(const Block& block, const TilePlace& place) {
    const TileProduct tile = product_of(block, place);
    if (!plan_.on_matrices) {
      finish_tile(block, place, emit_tile_loop(builder_, plan_.micro_kernel, tile));
      return;
    }
    const MatrixSums sums = sums_in(new_sums(1), 0);
    emit_matrix_loop(builder_, plan_.micro_kernel, tile, layout_of(block), sums);
    finish_matrices(block, place, sums);
  }

  Value new_sums(int tiles) const {
    return builder_.private_scratch("sums", plan_.micro_kernel.sum_type,
                                    tiles * plan_.tiles.rows() * plan_.panels.width());
  }

  MatrixSums sums_in(const Value& buffer, const Expr& tile) const {
    return {buffer, tile * plan_.tiles.rows() * plan_.panels.width(), plan_.tiles.fragment_rows(),
            plan_.panels.vectors, plan_.panels.lanes};
  }

  MatrixLayout layout_of(const Block& block) const {
    return {plan_.tiles.fragment_rows(),
            stride_along(block.data.operand(0), c_.rows.back().variable).value(),
            weights_.step_size()};
  }

  // Each tile is finished while the unit multiplies the next, so their sums take turns in two
  // places.
  void emit_overlapped_tiles(const Block& block) {
    const Expr panels = builder_.let("panels", maximum(block.panels, 1));
    const auto place_of = [&](const Expr& number) {
      const Expr inner = plan_.rows_outer ? panels : plan_.tiles.count();
      const Expr quotient = floor_div(number, inner);
      const Expr remainder = number - quotient * inner;
      return TilePlace{
          whole_tile(builder_.let(
              "tile", clamp(plan_.rows_outer ? quotient : remainder, 0, plan_.tiles.count() - 1))),
          builder_.let("panel",
                       clamp(plan_.rows_outer ? remainder : quotient, 0, plan_.block_panels - 1))};
    };
    const Value buffer = new_sums(2);
    const auto sums_of = [&](const Expr& number) { return sums_in(buffer, floor_mod(number, 2)); };
    const Expr count = panels * plan_.tiles.count();
    builder_.loop("tile", count, [&](const Expr& number) {
      const TilePlace previous = place_of(maximum(number - 1, 0));
      emit_matrix_loop(builder_, plan_.micro_kernel, product_of(block, place_of(number)),
                       layout_of(block), sums_of(number), [&](const Expr& part, int64_t parts) {
                         builder_.when(gt(number, 0), [&] {
                           finish_part(block, previous, sums_of(number + 1), part, parts);
                         });
                       });
    });
    finish_matrices(block, place_of(count - 1), sums_of(count - 1));
  }

  PrefetchPlan plan_prefetches(const Block& block, const TilePlace& place, const Expr& data) const {
    const Expr first_vector = (block.first_panel + place.panel) * plan_.panels.vectors;
    PrefetchPlan plan;
    for (int r = 0; plan_.prefetch_output && r < plan_.tiles.rows(); ++r) {
      const int height = plan_.tiles.fragment_rows();
      plan.add_results(epilogue_at(block, position_of(place.rows, r / height, r % height)),
                       plan_.panels.first_column(first_vector), plan_.panels.width());
    }
    const int64_t tiles = plan_.tiles.count();
    plan.add_share(block.upcoming,
                   plan_.rows_outer ? place.rows.number * plan_.block_panels + place.panel
                                    : place.panel * tiles + place.rows.number,
                   tiles * plan_.block_panels);
    for (const Expr& row : upcoming_rows(block, place)) {
      plan.add_stream(substitute(data, c_.rows, {row}), group());
    }
    return plan;
  }

  // Each tile fetches its share. A block of run-time size may end early, so its first fetch it all.
  void prefetch_next_panel(const Block& block, const TilePlace& place, const Expr& step,
                           PrefetchPlan& plan) const {
    const int64_t tiles = plan_.tiles.count();
    const int64_t shares =
        plan_.blocks.are_equal() ? tiles : std::min<int64_t>(tiles, plan_.panels.vectors);
    const int64_t per_step = ceil_div(weights_.step_size(), shares);
    const Expr panel = weights_.load(block.batch_number,
                                     (block.first_panel + place.panel) * plan_.panels.vectors, 0);
    const Expr fetched =
        (minimum(place.rows.number, shares - 1) * weights_.steps() + step) * per_step;
    plan.add_stream(panel.source()({panel.operand(0) + weights_.panel_size() + fetched}), per_step);
  }

  // Each pass over a tile's rows, one for each panel, fetches some rows of a tile to come.
  Indices upcoming_rows(const Block& block, const TilePlace& place) const {
    Indices rows;
    if (!plan_.prefetch_data || plan_.is_staged) return rows;
    const int64_t share = ceil_div(plan_.tiles.rows(), plan_.block_panels);
    const int64_t distance =
        plan_.rows_outer ? int64_t{2} * plan_.tiles.rows() : plan_.blocks.rows();
    const Expr first = position_of(place.rows, 0, 0)[0] + distance;
    for (int64_t r = 0; r < share; ++r) {
      const Expr row = first + minimum(place.panel * share + r, plan_.tiles.rows() - 1);
      // A prefetch past the end may meet an unmapped page, and pay for a page walk each time.
      rows.push_back(minimum(row, c_.rows[0].extent - 1 - block.start[0]));
    }
    return rows;
  }

  // The unit's sums are finished in batches of as many rows as fill a register of bytes.
  int batch_rows() const {
    return std::min(kMatrixSums / plan_.panels.vectors, plan_.tiles.fragment_rows());
  }
  int64_t batches_per_fragment() const {
    return ceil_div(plan_.tiles.fragment_rows(), batch_rows());
  }

  void finish_batch(const Block& block, const TilePlace& place, const MatrixSums& sums,
                    const Expr& fragment, const Expr& batch) const {
    const Expr first = block_start(batch, batch_rows(), sums.rows);
    // Past the end of a short block, the last row that exists is finished again.
    const Indices start = position_of(place.rows, fragment, 0);
    const Expr last = block.size.back().op() == Op::Const ? Expr(sums.rows)
                                                          : block.size.back() - 1 - start.back();
    builder_.when(exists(block, position_of(place.rows, fragment, first)), [&] {
      Indices rows;
      TileSums loaded(batch_rows());
      for (int r = 0; r < batch_rows(); ++r) {
        rows.push_back(minimum(first + r, last));
        for (int v = 0; v < plan_.panels.vectors; ++v) {
          loaded[r].push_back(sums.load(fragment, rows.back(), v));
        }
      }
      finish_rows(block, place, fragment, rows, loaded);
    });
  }

  void finish_matrices(const Block& block, const TilePlace& place, const MatrixSums& sums) const {
    builder_.loop("fragment", plan_.tiles.fragments(), [&](const Expr& fragment) {
      builder_.loop("batch", batches_per_fragment(),
                    [&](const Expr& batch) { finish_batch(block, place, sums, fragment, batch); });
    });
  }

  void finish_part(const Block& block, const TilePlace& place, const MatrixSums& sums,
                   const Expr& part, int64_t parts) const {
    const int64_t all = batches_per_fragment() * plan_.tiles.fragments();
    const Expr begin = builder_.let("begin", floor_div(part * all, parts));
    const Expr count = minimum(floor_div((part + 1) * all, parts) - begin, ceil_div(all, parts));
    builder_.loop("batch", count, [&](const Expr& i) {
      const Expr number = builder_.let("number", minimum(begin + i, all - 1));
      finish_batch(block, place, sums, floor_div(number, batches_per_fragment()),
                   floor_mod(number, batches_per_fragment()));
    });
  }

  void finish_tile(const Block& block, const TilePlace& place, const TileSums& sums) const {
    const ColumnPanels& panels = plan_.panels;
    Indices rows;
    while (rows.size() < sums.size()) rows.emplace_back(rows.size());
    if (!panels.size.has_symbols()) return finish_rows(block, place, 0, rows, sums);

    // The last of a run-time number of columns pass through memory, where any of them can be taken.
    const Expr first = (block.first_panel + place.panel) * panels.width();
    const auto finish_short_panel = [&] {
      const MatrixSums stored = sums_in(new_sums(1), 0);
      for (size_t r = 0; r < sums.size(); ++r) {
        for (int v = 0; v < panels.vectors; ++v) {
          builder_.store(stored.buffer, stored.first_of(0, r, v), sums[r][v]);
        }
      }
      const Expr columns = builder_.let("columns", clamp(panels.size - first, 0, panels.width()));
      builder_.loop("row", sums.size(), [&](const Expr& r) {
        const Epilogue epilogue = epilogue_at(block, position_of(place.rows, 0, r));
        for_each_piece(
            builder_, "vector", columns, panels.lanes, [&](const Expr& at, int64_t count) {
              epilogue.store(first + at, load_lanes(stored.buffer, stored.first_of(0, r, 0) + at,
                                                    static_cast<int>(count)));
            });
      });
    };
    builder_.when(
        le(first + panels.width(), panels.size), [&] { finish_rows(block, place, 0, rows, sums); },
        finish_short_panel);
  }

  void finish_rows(const Block& block, const TilePlace& place, const Expr& fragment,
                   const Indices& rows, const TileSums& sums) const {
    const Expr first_vector = (block.first_panel + place.panel) * plan_.panels.vectors;
    std::deque<Epilogue> epilogues;
    std::vector<Epilogue::Piece> pieces;
    for (size_t r = 0; r < sums.size(); ++r) {
      epilogues.push_back(epilogue_at(block, position_of(place.rows, fragment, rows[r])));
      for (int v = 0; v < plan_.panels.vectors; ++v) {
        pieces.push_back({&epilogues.back(), plan_.panels.first_column(first_vector + v),
                          leading_lanes(sums[r][v], plan_.panels.used_lanes)});
      }
    }
    Epilogue::store_all(pieces);
  }

  Epilogue epilogue_at(const Block& block, Indices position) const {
    for (size_t d = 0; d < position.size(); ++d) position[d] = block.start[d] + position[d];
    return block.epilogue.at(fix_axes(c_.rows, position));
  }

  TemplateContext& context_;
  KernelBuilder& builder_;
  const ContractionPlan plan_;
  const Contraction& c_;
  Epilogue epilogue_;
  PackedWeights weights_;
};

void emit_direct(TemplateContext& context, const Contraction& contraction,
                 const BlockWeights* blocks = nullptr) {
  ContractionKernel kernel(context, contraction, blocks);
  emit_phase(context.builder, kernel.region());
}

void emit_with_block_weights(TemplateContext& context, const Contraction& contraction) {
  BlockWeights blocks(context, contraction);
  if (emit_block_bytes(context, contraction, blocks)) return;
  blocks.pack(DType::UInt32);
  // Up to here, decoding the codes again for each row costs less than a panel of floats.
  constexpr int64_t kFewRows = 3;
  context.builder.variants(
      gt(product_of(sizes_of(contraction.rows)), kFewRows),
      [&] { emit_direct(context, contraction, &blocks); },
      [&] { blocks.emit_few_rows(context, contraction); });
}

}  // namespace

bool emit_contraction(TemplateContext& context) {
  const auto* contraction = std::get_if<Contraction>(&context.task.structure);
  if (contraction == nullptr) return false;
  if (context.task.decodes_weights) {
    emit_with_block_weights(context, *contraction);
  } else if (context.task.has_tied_weights) {
    const Packing fixed = {{"panel_vectors", context.target.vector_registers / 8}};
    TemplateContext tied{context.task,    context.target,  context.limits,
                         context.chooser, context.builder, fixed};
    emit_direct(tied, *contraction);
  } else if (!emit_winograd(context, *contraction) && !emit_strassen(context, *contraction)) {
    emit_direct(context, *contraction);
  }
  return true;
}

}  // namespace ingot::cpu
