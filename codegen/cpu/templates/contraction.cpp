// Matrix products and direct convolutions. A work item is a block of rows by some panels of
// columns. Its register tiles each run over the whole depth, then through the epilogue.

#include <algorithm>
#include <deque>
#include <memory>

#include "codegen/cpu/templates/bilinear/algorithms.h"
#include "codegen/cpu/templates/matrix_loop.h"
#include "codegen/cpu/templates/narrow/epilogue.h"
#include "codegen/cpu/templates/panels.h"
#include "codegen/cpu/templates/row_tiles.h"
#include "codegen/cpu/templates/staging.h"
#include "codegen/cpu/templates/templates.h"
#include "codegen/cpu/templates/tile_loop.h"
#include "codegen/cpu/templates/tile_shape.h"
#include "codegen/schedule/nest.h"
#include "graph/analysis/iteration_space.h"
#include "graph/ir/linear_form.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

// Fewer rows than this to a block, and a panel of weights is fetched for too little work.
constexpr int64_t kFewestBlockRows = 48;
// Of depth: from which the matrix unit pays, and from which it leaves time for an epilogue beside
// it.
constexpr int64_t kLeastMatrixBytes = 48;
constexpr int64_t kLeastOverlappedBytes = 384;

class ContractionKernel {
 public:
  ContractionKernel(TemplateContext& context, const Contraction& contraction,
                    const Value& destination)
      : context_(context),
        builder_(context.builder),
        c_(contraction),
        micro_kernel_(choose_micro_kernel(context, contraction)),
        epilogue_(make_epilogue(context, c_, destination)),
        panels_(c_.column.bound(), micro_kernel_.lanes, 1) {
    micro_kernel_.lanes = panels_.lanes;
    order_axes();
    choose_matrix_unit();
    choose_staging();
    if (can_flatten_rows()) flatten_rows();
    choose_tiling();
    choose_inner_loop();
    weights_ = PackedWeights(context_, micro_kernel_, contraction, c_.depth, panels_);
  }

  Region region() const {
    const int64_t column_blocks = ceil_div(panels_.count(), block_panels_);
    // Neighbouring items share the larger operand, so that each thread reads only a part of it.
    return {.batch = bounds_of(c_.batch),
            .rows = blocks_,
            .column_blocks = column_blocks,
            .overlaps = blocks_.overlap() || (column_blocks > 1 && panels_.overlap()),
            .columns_outermost = c_.column.bound() > count_points(c_.rows)};
  }

  void emit_item(const Region::Item& item) {
    const Substitution batch = fix_axes(c_.batch, item.batch);
    const Expr data = substitute(c_.data, batch);
    const Indices start = blocks_.start(item.row_block);
    Block block{.start = start,
                .batch_number = flatten(item.batch, row_major_strides(bounds_of(c_.batch))),
                .first_panel = item.column_block * block_panels_,
                .data = load_block(data, start),
                .epilogue = epilogue_.at(batch),
                .upcoming = Lookahead(context_)};
    if (is_staged_ && prefetch_data_ && product(blocks_.counts()) > 1) {
      Indices next = blocks_.start(blocks_.next(item.row_block));
      for (Expr& index : next) index = builder_.let("next", index);
      announce_block(context_, data, c_.window_axes, ranges_of(next), block.upcoming);
    }
    if (overlaps_epilogue_) {
      emit_overlapped_tiles(block);
      return;
    }
    const auto for_tiles = [&](const KernelBuilder::EmitAt& body) {
      builder_.loop("tile", tiles_.count(), body);
    };
    const auto for_panels = [&](const KernelBuilder::EmitAt& body) {
      builder_.loop("panel", panels_in(block), body);
    };
    if (rows_outer_) {
      for_tiles(
          [&](const Expr& t) { for_panels([&](const Expr& p) { emit_tile(block, {t, p}); }); });
    } else {
      for_panels(
          [&](const Expr& p) { for_tiles([&](const Expr& t) { emit_tile(block, {t, p}); }); });
    }
  }

 private:
  // What a tile needs to know of its work item.
  struct Block {
    /// Its first row, along each row axis.
    Indices start;
    Expr batch_number;
    Expr first_panel;
    /// The data as a buffer load, with the row axes counted from `start`.
    Expr data;
    Epilogue epilogue;
    /// What the next item will copy.
    Lookahead upcoming;
  };

  // Which of its block's row tiles and panels a tile is.
  struct TilePlace {
    Expr row_tile;
    Expr panel;
  };

  Expr panels_in(const Block& block) const {
    return minimum(block_panels_, panels_.count() - block.first_panel);
  }
  int64_t data_bytes() const { return size_of(micro_kernel_.data_type); }
  int64_t group() const { return micro_kernel_.depth_group; }
  int64_t depth() const { return count_points(c_.depth); }

  // Loops follow the data's order in memory. The weights are packed to suit.
  void order_axes() {
    const Expr address = source_address(builder_, c_.data);
    for (std::vector<Axis>* axes : {&c_.rows, &c_.depth}) {
      std::stable_sort(axes->begin(), axes->end(), [&](const Axis& a, const Axis& b) {
        return mean_stride(address, a) > mean_stride(address, b);
      });
    }
    if (group() == 1) return;
    // Groups are taken along the last axis: the channels if there are any, and never across gaps.
    std::ranges::stable_partition(c_.depth, [&](const Axis& axis) { return is_dilated(c_, axis); });
    std::ranges::stable_partition(c_.depth, [&](const Axis& axis) { return is_tap(c_, axis); });
  }

  // Its results pass through memory, which a short depth does not pay for.
  void choose_matrix_unit() {
    if (!suits_matrix_unit(context_.target, micro_kernel_) || is_tap(c_, c_.depth.back())) return;
    const bool is_deep = is_float(micro_kernel_.data_type) || depth() >= kLeastMatrixBytes;
    on_matrices_ =
        context_.chooser.choose_flag("matrix_unit", is_deep && count_points(c_.rows) > 2);
    if (!on_matrices_ || c_.window_axes.empty()) return;
    // A copy for each window is larger, but lets fragments cross the ends of short lines.
    const int64_t line = c_.rows.back().bound();
    const bool has_short_lines = 4 * line < 3 * round_up(line, kMatrixRows);
    is_unfolded_ =
        context_.chooser.choose_flag("unfold", has_short_lines && c_.column.bound() >= 128);
    if (is_unfolded_) c_.window_axes.clear();
  }

  void choose_staging() {
    const Expr data = builder_.lower(c_.data);
    bool is_plain = data.op() == Op::Load && data.dtype() == micro_kernel_.data_type;
    for_each_subexpression(data, [&](const Expr& part) {
      const bool is_linear = part.op() == Op::Add || part.op() == Op::Mul || part.op() == Op::Var;
      for (const Axis& axis : c_.depth) {
        if (!is_linear && part != data && depends_on(part, axis.variable)) is_plain = false;
      }
    });
    if (!is_plain || is_unfolded_) return;
    if (on_matrices_ && !stride_along(data.operand(0), c_.rows.back().variable)) return;
    const Axis& grouped = c_.depth.back();
    if (group() > 1 &&
        (grouped.bound() % group() != 0 || stride_along(data.operand(0), grouped.variable) != 1)) {
      return;
    }
    // Where each step of the depth is in another cache line, a compact copy pays if it is reused.
    const bool is_scattered = mean_stride(data.operand(0), c_.depth.back()) > 1;
    is_staged_ = context_.chooser.choose_flag(
        "stage_data", is_scattered && c_.column.bound() > int64_t{8} * panels_.lanes);
  }

  // Without windows to copy, tiles and blocks may cross from one line of an image to the next.
  bool can_flatten_rows() const {
    if (is_staged_) return c_.window_axes.empty();
    if (!on_matrices_) return true;
    const Axis row("row", count_points(c_.rows));
    const Expr address = substitute(source_address(builder_, c_.data), split_into_rows(row));
    return stride_along(address, row.variable).has_value();
  }

  Substitution split_into_rows(const Axis& row) const {
    return fix_axes(c_.rows, unflatten(row.index(), bounds_of(c_.rows)));
  }

  void flatten_rows() {
    const Axis row("row", count_points(c_.rows));
    const Substitution split = split_into_rows(row);
    c_.data = substitute(c_.data, split);
    epilogue_ = epilogue_.at(split);
    c_.rows = {row};
    c_.window_axes.clear();
  }

  // The elements of data that one more row brings into a block.
  int64_t data_per_row() const {
    int64_t count = depth();
    for (const WindowAxis& window_axis : c_.window_axes) {
      count =
          count / window_axis.tap.bound() * std::min(window_axis.stride, window_axis.tap.bound());
    }
    return count;
  }

  void choose_vector_tiles(int64_t items) {
    const Target& target = context_.target;
    const Extents extents = bounds_of(c_.rows);
    const int64_t rows = product(extents);
    const int64_t fit = target.l2_cache_bytes / 3 / (data_per_row() * data_bytes());
    const int64_t block_rows = std::min(
        {std::max<int64_t>(fit, 24), std::max(rows / items, kFewestBlockRows), int64_t{512}});

    const auto computed_rows = [&](int tile_rows) {
      return fit_row_blocks(extents, block_rows, tile_rows).computed_rows(tile_rows);
    };
    const TileShape tile = choose_tile(
        context_, micro_kernel_,
        {.most_rows = rows,
         .column_vectors = panels_.count(),
         .fewest_panels = target.threads /
                          (count_points(c_.batch) * ceil_div(rows, block_rows + block_rows / 4)),
         .computed_rows = computed_rows});
    panels_.vectors = tile.vectors;
    blocks_ = choose_row_blocks(context_.chooser, "block_rows", extents, block_rows, tile.rows);
    tiles_ = RowTiles::for_vectors(blocks_.block, tile.rows);
  }

  void choose_matrix_tiles(int64_t items) {
    // Pairs of vectors load the least, but an odd one out is worked twice.
    const int64_t vectors = panels_.count();
    const int64_t widest = std::min<int64_t>(vectors, 2);
    panels_.vectors = static_cast<int>(context_.chooser.choose(
        "tile_vectors", {1, widest}, vectors % 2 == 1 && vectors < 8 ? 1 : widest));
    const int fragments = kMatrixSums / panels_.vectors;

    // The unit takes weights faster than any outer cache gives them, so large ones are read as few
    // times as can be.
    const int64_t cache = context_.target.l2_cache_bytes;
    const bool has_large_weights = c_.column.bound() * depth() * data_bytes() > cache / 2;
    const int64_t fit = (has_large_weights ? cache : cache / 4) / (data_per_row() * data_bytes());
    const int64_t rows = count_points(c_.rows);
    const int64_t share = has_large_weights ? rows : std::max(rows / items, kFewestBlockRows);
    const int64_t tile_rows = std::min<int64_t>(rows, int64_t{fragments} * kMatrixRows);
    blocks_ = choose_row_blocks(context_.chooser, "block_rows", bounds_of(c_.rows),
                                std::min({fit, share, int64_t{1024}}), tile_rows);
    tiles_ = RowTiles::for_matrices(blocks_.block, fragments);
  }

  void choose_tiling() {
    const Target& target = context_.target;
    Chooser& chooser = context_.chooser;
    int64_t items = ceil_div(context_.wanted_items(), count_points(c_.batch));
    if (on_matrices_) {
      choose_matrix_tiles(items);
      // Each block of columns copies the data again, which is dear beside so fast a product.
      if (is_staged_) items = std::min<int64_t>(items, target.threads);
    } else {
      choose_vector_tiles(items);
    }

    const auto panels_for = [&](int64_t column_blocks) {
      return ceil_div(panels_.count(), column_blocks);
    };
    int64_t column_blocks = ceil_div(items, product(blocks_.counts()));
    while (column_blocks * product(blocks_.counts()) % target.threads != 0 && column_blocks > 1)
      ++column_blocks;
    block_panels_ =
        chooser.choose("block_panels", {panels_for(1), panels_for(2), panels_for(4), panels_for(8)},
                       panels_for(column_blocks));
    // Weights that all stay in the first-level cache let data and results stream through in order.
    const int64_t weight_bytes =
        block_panels_ * panels_.width() * depth() * size_of(micro_kernel_.weight_type);
    rows_outer_ = block_panels_ == 1 || tiles_.count() == 1 ||
                  chooser.choose_flag("rows_outer", weight_bytes <= 2 * target.l1_cache_bytes);
  }

  void choose_inner_loop() {
    Chooser& chooser = context_.chooser;
    if (!on_matrices_) unroll_ = TileShape{tiles_.rows(), panels_.vectors}.choose_unroll(chooser);
    overlaps_epilogue_ =
        on_matrices_ &&
        chooser.choose_flag("overlap_epilogue", depth() * data_bytes() >= kLeastOverlappedBytes);
    prefetch_output_ = chooser.choose_flag("prefetch_output", true);
    prefetch_weights_ = (!rows_outer_ || block_panels_ == 1) && tiles_.count() > 1 &&
                        chooser.choose_flag("prefetch_weights", !rows_outer_);
    const bool is_large =
        count_points(c_.rows) * depth() * data_bytes() > 2 * context_.target.l1_cache_bytes;
    prefetch_data_ =
        tiles_.count() > 1 && (is_staged_ || c_.rows.size() == 1) &&
        chooser.choose_flag("prefetch_data", is_staged_ ? streams_data(context_) : is_large);
  }

  std::vector<AxisRange> ranges_of(const Indices& start) const {
    std::vector<AxisRange> ranges;
    for (size_t d = 0; d < c_.rows.size(); ++d) {
      ranges.push_back({c_.rows[d].variable, start[d], blocks_.block[d]});
    }
    for (const Axis& axis : c_.depth) ranges.push_back({axis.variable, 0, axis.bound()});
    return ranges;
  }

  Expr load_block(const Expr& data, const Indices& start) {
    if (!is_staged_) return block_in_place(builder_, data, ranges_of(start));
    // Zeros in the weights cancel what a last group that is not full reads on into.
    const Grouping grouping{group() > 1 ? c_.depth.back().variable : Expr(),
                            micro_kernel_.depth_group};
    return stage_block(context_, data, micro_kernel_.data_type, c_.window_axes, ranges_of(start),
                       grouping);
  }

  // The steps of the micro-kernel, with the first element of data and the weights' step at each.
  IterationSpace steps_over(const Expr& data) const {
    IterationSpace space{c_.depth, {data, weights_.step()}};
    const Axis& grouped = c_.depth.back();
    space.axes.back() = Axis(grouped.variable.name(), ceil_div(grouped.bound(), group()));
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
    return on_matrices_ && !is_contiguous ? space : joined;
  }

  TileProduct product_of(const Block& block, const TilePlace& place) const {
    const Expr first_vector = (block.first_panel + place.panel) * panels_.vectors;
    const IterationSpace space = steps_over(block.data);
    const Expr& data = space.expressions[0];
    const Expr& step = space.expressions[1];

    TileProduct tile{.depth = space.axes, .unroll = unroll_};
    for (int f = 0; f < tiles_.fragments(); ++f) {
      for (int r = 0; r < (on_matrices_ ? 1 : tiles_.rows()); ++r) {
        tile.data.push_back(substitute(data, c_.rows, tiles_.position(place.row_tile, f, r)));
      }
    }
    for (int v = 0; v < panels_.vectors; ++v) {
      tile.weights.push_back(weights_.load(block.batch_number, first_vector + v, step));
    }
    tile.prefetches = plan_prefetches(block, place, data, step);
    return tile;
  }

  void emit_tile(const Block& block, const TilePlace& place) {
    const TileProduct tile = product_of(block, place);
    if (!on_matrices_) {
      finish_rows(block, place, 0, 0, emit_tile_loop(builder_, micro_kernel_, tile));
      return;
    }
    const MatrixSums sums = sums_in(new_sums(1), 0);
    emit_matrix_loop(builder_, micro_kernel_, tile, layout_of(block), sums);
    finish_matrices(block, place, sums);
  }

  Value new_sums(int tiles) const {
    return builder_.private_scratch("sums", micro_kernel_.sum_type,
                                    tiles * tiles_.rows() * panels_.width());
  }

  MatrixSums sums_in(const Value& buffer, const Expr& tile) const {
    return {buffer, tile * tiles_.rows() * panels_.width(), tiles_.fragment_rows(), panels_.vectors,
            panels_.lanes};
  }

  MatrixLayout layout_of(const Block& block) const {
    return {tiles_.fragment_rows(),
            stride_along(block.data.operand(0), c_.rows.back().variable).value(),
            weights_.step_size()};
  }

  // Each tile is finished while the unit multiplies the next, so their sums take turns in two
  // places.
  void emit_overlapped_tiles(const Block& block) {
    const Expr panels = builder_.let("panels", maximum(panels_in(block), 1));
    const auto place_of = [&](const Expr& number) {
      const Expr inner = rows_outer_ ? panels : tiles_.count();
      const Expr quotient = floor_div(number, inner);
      const Expr remainder = number - quotient * inner;
      return TilePlace{
          builder_.let("tile", clamp(rows_outer_ ? quotient : remainder, 0, tiles_.count() - 1)),
          builder_.let("panel", clamp(rows_outer_ ? remainder : quotient, 0, block_panels_ - 1))};
    };
    const Value buffer = new_sums(2);
    const auto sums_of = [&](const Expr& number) { return sums_in(buffer, floor_mod(number, 2)); };
    const Expr count = panels * tiles_.count();
    builder_.loop("tile", count, [&](const Expr& number) {
      const TilePlace previous = place_of(maximum(number - 1, 0));
      emit_matrix_loop(builder_, micro_kernel_, product_of(block, place_of(number)),
                       layout_of(block), sums_of(number), [&](const Expr& part, int64_t parts) {
                         builder_.when(gt(number, 0), [&] {
                           finish_part(block, previous, sums_of(number + 1), part, parts);
                         });
                       });
    });
    finish_matrices(block, place_of(count - 1), sums_of(count - 1));
  }

  PrefetchPlan plan_prefetches(const Block& block, const TilePlace& place, const Expr& data,
                               const Expr& step) const {
    const Expr first_vector = (block.first_panel + place.panel) * panels_.vectors;
    PrefetchPlan plan;
    for (int r = 0; prefetch_output_ && r < tiles_.rows(); ++r) {
      const int height = tiles_.fragment_rows();
      plan.add_results(epilogue_at(block, tiles_.position(place.row_tile, r / height, r % height)),
                       panels_.first_column(first_vector), panels_.width());
    }
    const int64_t tiles = tiles_.count();
    plan.add_share(block.upcoming,
                   rows_outer_ ? place.row_tile * block_panels_ + place.panel
                               : place.panel * tiles + place.row_tile,
                   tiles * block_panels_);
    for (const Expr& row : upcoming_rows(block, place)) {
      plan.add_stream(substitute(data, c_.rows, {row}), group());
    }
    if (prefetch_weights_) {
      // Each tile fetches its share of the next panel.
      const int64_t per_step = ceil_div(weights_.step_size(), tiles);
      const Expr panel = weights_.load(block.batch_number, first_vector, 0);
      const Expr fetched = (place.row_tile * weights_.steps() + step) * per_step;
      plan.add_stream(panel.source()({panel.operand(0) + weights_.panel_size() + fetched}),
                      per_step);
    }
    return plan;
  }

  // Each pass over a tile's rows, one for each panel, fetches some rows of a tile to come.
  Indices upcoming_rows(const Block& block, const TilePlace& place) const {
    Indices rows;
    if (!prefetch_data_ || is_staged_) return rows;
    const int64_t share = ceil_div(tiles_.rows(), block_panels_);
    const int64_t distance = rows_outer_ ? int64_t{2} * tiles_.rows() : blocks_.rows();
    const Expr first = tiles_.position(place.row_tile, 0, 0)[0] + distance;
    for (int64_t r = 0; r < share; ++r) {
      const Expr row = first + minimum(place.panel * share + r, tiles_.rows() - 1);
      // A prefetch past the end may meet an unmapped page, and pay for a page walk each time.
      rows.push_back(minimum(row, c_.rows[0].bound() - 1 - block.start[0]));
    }
    return rows;
  }

  // The unit's sums are finished in batches of as many rows as fill a register of bytes.
  int batch_rows() const { return std::min(kMatrixSums / panels_.vectors, tiles_.fragment_rows()); }
  int64_t batches_per_fragment() const { return ceil_div(tiles_.fragment_rows(), batch_rows()); }

  void finish_batch(const Block& block, const TilePlace& place, const MatrixSums& sums,
                    const Expr& fragment, const Expr& batch) const {
    const Expr first = block_start(batch, batch_rows(), sums.rows);
    TileSums loaded(batch_rows());
    for (int r = 0; r < batch_rows(); ++r) {
      for (int v = 0; v < panels_.vectors; ++v)
        loaded[r].push_back(sums.load(fragment, first + r, v));
    }
    finish_rows(block, place, fragment, first, loaded);
  }

  void finish_matrices(const Block& block, const TilePlace& place, const MatrixSums& sums) const {
    builder_.loop("fragment", tiles_.fragments(), [&](const Expr& fragment) {
      builder_.loop("batch", batches_per_fragment(),
                    [&](const Expr& batch) { finish_batch(block, place, sums, fragment, batch); });
    });
  }

  void finish_part(const Block& block, const TilePlace& place, const MatrixSums& sums,
                   const Expr& part, int64_t parts) const {
    const int64_t all = batches_per_fragment() * tiles_.fragments();
    const Expr begin = builder_.let("begin", floor_div(part * all, parts));
    const Expr count = minimum(floor_div((part + 1) * all, parts) - begin, ceil_div(all, parts));
    builder_.loop("batch", count, [&](const Expr& i) {
      const Expr number = builder_.let("number", minimum(begin + i, all - 1));
      finish_batch(block, place, sums, floor_div(number, batches_per_fragment()),
                   floor_mod(number, batches_per_fragment()));
    });
  }

  void finish_rows(const Block& block, const TilePlace& place, const Expr& fragment,
                   const Expr& first_row, const TileSums& sums) const {
    const Expr first_vector = (block.first_panel + place.panel) * panels_.vectors;
    std::deque<Epilogue> epilogues;
    std::vector<Epilogue::Piece> pieces;
    for (size_t r = 0; r < sums.size(); ++r) {
      epilogues.push_back(
          epilogue_at(block, tiles_.position(place.row_tile, fragment, first_row + r)));
      for (int v = 0; v < panels_.vectors; ++v) {
        pieces.push_back({&epilogues.back(), panels_.first_column(first_vector + v),
                          leading_lanes(sums[r][v], panels_.used_lanes)});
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
  Contraction c_;
  MicroKernel micro_kernel_;
  Epilogue epilogue_;
  ColumnPanels panels_;
  PackedWeights weights_;

  bool is_staged_ = true;
  bool on_matrices_ = false;
  /// Whether the copy has each window on its own.
  bool is_unfolded_ = false;
  RowBlocks blocks_;
  RowTiles tiles_;
  int64_t block_panels_ = 1;
  bool rows_outer_ = true;
  int64_t unroll_ = 1;
  bool overlaps_epilogue_ = false;
  bool prefetch_output_ = false;
  bool prefetch_weights_ = false;
  bool prefetch_data_ = false;
};

}  // namespace

Region contraction_region(TemplateContext& context, const Contraction& contraction,
                          const Value& destination) {
  const auto kernel = std::make_shared<ContractionKernel>(context, contraction, destination);
  Region region = kernel->region();
  region.emit = [kernel](const Region::Item& item) { kernel->emit_item(item); };
  return region;
}

bool emit_contraction(TemplateContext& context) {
  const auto* contraction = std::get_if<Contraction>(&context.task.structure);
  if (contraction == nullptr) return false;
  if (!emit_winograd(context, *contraction) && !emit_strassen(context, *contraction)) {
    emit_phase(context.builder,
               contraction_region(context, *contraction, context.task.outputs()[0]));
  }
  return true;
}

}  // namespace ingot::cpu
