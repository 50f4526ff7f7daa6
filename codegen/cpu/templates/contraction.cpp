// Matrix products and direct convolutions. A work item is a block of rows by some panels of
// columns. Its register tiles each run over the whole depth, then through the epilogue.

#include <algorithm>

#include "codegen/cpu/templates/bilinear/algorithms.h"
#include "codegen/cpu/templates/nest.h"
#include "codegen/cpu/templates/register_tile.h"
#include "codegen/cpu/templates/row_blocks.h"
#include "codegen/cpu/templates/staging.h"
#include "codegen/schedule/epilogue.h"
#include "codegen/schedule/weight_packing.h"

#include "graph/analysis/iteration_space.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

// Fewer rows than this to a block, and a panel of weights is fetched for too little work.
constexpr int64_t kFewestBlockRows = 48;

class ContractionKernel {
 public:
  ContractionKernel(TemplateContext& context, Contraction contraction)
      : context_(context),
        builder_(context.builder),
        c_(std::move(contraction)),
        type_(c_.reduction.dtype()),
        epilogue_(context, c_),
        panels_(c_.column.bound(), context.lanes_of(type_), 1) {}

  void emit() {
    order_axes();
    choose_staging();
    if (!is_staged_ || c_.window_axes.empty()) flatten_rows();
    choose_tiling();
    choose_inner_loop();
    weights_ = pack_weights(context_, c_, panels_);

    // Neighbouring items share the larger operand, so that each thread reads only a part of it.
    Extents grid = bounds_of(c_.batch);
    const Extents row_counts = blocks_.counts();
    const bool columns_first = c_.column.bound() > count_points(c_.rows);
    const int64_t column_blocks = ceil_div(panels_.count(), block_panels_);
    grid.push_back(columns_first ? column_blocks : 1);
    grid.insert(grid.end(), row_counts.begin(), row_counts.end());
    grid.push_back(columns_first ? 1 : column_blocks);
    const bool overlap = blocks_.overlap() || (column_blocks > 1 && panels_.overlap());
    builder_.parallel_blocks(grid, overlap, [&](const Indices& item) {
      const auto rows = item.begin() + std::ssize(c_.batch) + 1;
      emit_item({item.begin(), rows - 1}, {rows, item.end() - 1},
                (rows[-1] + item.back()) * block_panels_);
    });
  }

 private:
  // What a tile needs to know of its work item.
  struct Item {
    Indices start;
    /// The data as a buffer load, with the row axes counted from `start`.
    Expr data;
    Epilogue epilogue;
    Expr first_weight;
    /// What the next item will copy.
    Lookahead upcoming;
  };

  int64_t depth() const { return count_points(c_.depth); }

  // Loops follow the data's order in memory. The weights are packed to suit.
  void order_axes() {
    const Expr address = source_address(builder_, c_.data);
    for (std::vector<Axis>* axes : {&c_.rows, &c_.depth}) {
      std::stable_sort(axes->begin(), axes->end(), [&](const Axis& a, const Axis& b) {
        return mean_stride(address, a) > mean_stride(address, b);
      });
    }
  }

  void choose_staging() {
    const Expr data = builder_.lower(c_.data);
    bool is_plain = data.op() == Op::Load && data.dtype() == type_;
    for_each_subexpression(data, [&](const Expr& part) {
      const bool is_linear = part.op() == Op::Add || part.op() == Op::Mul || part.op() == Op::Var;
      for (const Axis& axis : c_.depth) {
        if (!is_linear && part != data && depends_on(part, axis.variable)) is_plain = false;
      }
    });
    if (!is_plain) return;
    // Where each step of the depth is in another cache line, a compact copy pays if it is reused.
    const bool is_scattered = mean_stride(data.operand(0), c_.depth.back()) > 1;
    is_staged_ = context_.chooser.choose_flag(
        "stage_data", is_scattered && c_.column.bound() > int64_t{8} * panels_.lanes);
  }

  // Without windows to copy, tiles and blocks may cross from one line of an image to the next.
  void flatten_rows() {
    const Axis row("row", count_points(c_.rows));
    const Indices parts = unflatten(row.index(), bounds_of(c_.rows));
    Substitution split;
    for (size_t d = 0; d < parts.size(); ++d) split.emplace(c_.rows[d].variable, parts[d]);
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

  void choose_tiling() {
    const Target& target = context_.target;
    Chooser& chooser = context_.chooser;
    const Extents extents = bounds_of(c_.rows);
    const int64_t rows = product(extents);
    const int64_t items = ceil_div(context_.wanted_items(), count_points(c_.batch));
    const int64_t fit = target.l2_cache_bytes / 3 / (data_per_row() * size_of(type_));
    const int64_t block_rows = std::min(
        {std::max<int64_t>(fit, 24), std::max(rows / items, kFewestBlockRows), int64_t{512}});

    const auto computed_rows = [&](int tile_rows) {
      return fit_row_blocks(extents, block_rows, tile_rows).computed_rows(tile_rows);
    };
    tile_ = choose_tile(
        context_, {.most_rows = rows,
                   .column_vectors = panels_.count(),
                   .fewest_panels = target.threads / (count_points(c_.batch) *
                                                      ceil_div(rows, block_rows + block_rows / 4)),
                   .computed_rows = computed_rows});
    panels_.vectors = tile_.vectors;
    blocks_ = choose_row_blocks(chooser, "block_rows", extents, block_rows, tile_.rows);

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
    const int64_t weight_bytes = block_panels_ * panels_.width() * depth() * size_of(type_);
    rows_outer_ = block_panels_ == 1 || blocks_.rows() == tile_.rows ||
                  chooser.choose_flag("rows_outer", weight_bytes <= 2 * target.l1_cache_bytes);
  }

  void choose_inner_loop() {
    Chooser& chooser = context_.chooser;
    unroll_ = tile_.choose_unroll(chooser);
    prefetch_output_ = chooser.choose_flag("prefetch_output", true);
    prefetch_weights_ = (!rows_outer_ || block_panels_ == 1) && blocks_.rows() > tile_.rows &&
                        chooser.choose_flag("prefetch_weights", !rows_outer_);
    const bool is_large =
        count_points(c_.rows) * depth() * size_of(type_) > 2 * context_.target.l1_cache_bytes;
    prefetch_data_ =
        blocks_.rows() > tile_.rows &&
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
    return is_staged_ ? stage_block(context_, data, type_, c_.window_axes, ranges_of(start))
                      : block_in_place(builder_, data, ranges_of(start));
  }

  void emit_item(const Indices& batch_index, const Indices& position, const Expr& first_panel) {
    Substitution batch;
    for (size_t d = 0; d < c_.batch.size(); ++d)
      batch.emplace(c_.batch[d].variable, batch_index[d]);
    const Expr data = substitute(c_.data, batch);
    const Indices start = blocks_.start(position);
    Item item{start, load_block(data, start), epilogue_.at(batch),
              flatten(batch_index, row_major_strides(bounds_of(c_.batch))) * panels_.count() *
                  depth() * panels_.width(),
              Lookahead(context_)};
    if (is_staged_ && prefetch_data_ && product(blocks_.counts()) > 1) {
      Indices next = blocks_.start(blocks_.next(position));
      for (Expr& index : next) index = builder_.let("next", index);
      announce_block(context_, data, c_.window_axes, ranges_of(next), item.upcoming);
    }
    const auto for_tiles = [&](const KernelBuilder::EmitAt& body) {
      builder_.loop("tile", ceil_div(blocks_.rows(), tile_.rows), body);
    };
    const auto for_panels = [&](const KernelBuilder::EmitAt& body) {
      builder_.loop("panel", minimum(block_panels_, panels_.count() - first_panel), body);
    };
    if (rows_outer_) {
      for_tiles([&](const Expr& t) {
        for_panels([&](const Expr& p) { emit_tile(item, t, first_panel, p); });
      });
    } else {
      for_panels([&](const Expr& p) {
        for_tiles([&](const Expr& t) { emit_tile(item, t, first_panel, p); });
      });
    }
  }

  void emit_tile(const Item& item, const Expr& tile, const Expr& first_panel, const Expr& pass) {
    const Expr panel = first_panel + pass;
    const Expr first_row = block_start(tile, tile_.rows, blocks_.rows());
    const Expr flat_depth = position_in(c_.depth);
    const IterationSpace space = coalesce_axes({c_.depth, {item.data, flat_depth}});
    const auto data_of_row = [&](const Expr& row) {
      return substitute(space.expressions[0], c_.rows, unflatten(row, blocks_.block));
    };
    std::vector<Expr> data;
    std::vector<Epilogue> epilogues;
    for (int r = 0; r < tile_.rows; ++r) {
      data.push_back(data_of_row(first_row + r));
      epilogues.push_back(epilogue_of_row(item, first_row + r));
      if (prefetch_output_)
        epilogues[r].prefetch(panels_.first_column(panel * tile_.vectors), panels_.width());
    }
    const Expr first_weight = item.first_weight + panel * depth() * panels_.width();

    const int64_t tiles = ceil_div(blocks_.rows(), tile_.rows);
    item.upcoming.fetch_share(rows_outer_ ? tile * block_panels_ + pass : pass * tiles + tile,
                              tiles * block_panels_);
    // Each pass over a tile fetches a share of the rows of a tile to come.
    std::vector<Expr> upcoming;
    const int64_t share = ceil_div(tile_.rows, block_panels_);
    for (int64_t r = 0; prefetch_data_ && !is_staged_ && r < share; ++r) {
      const int64_t distance = rows_outer_ ? int64_t{2} * tile_.rows : blocks_.rows();
      const Expr row = first_row + distance + minimum(pass * share + r, tile_.rows - 1);
      // A prefetch past the end may meet an unmapped page, and pay for a page walk each time.
      upcoming.push_back(data_of_row(minimum(row, c_.rows[0].bound() - 1 - item.start[0])));
    }

    const RegisterTile sums(builder_, tile_, type_, panels_.lanes);
    // Short axes, such as the taps of a first layer, are unrolled together.
    auto split = space.axes.end() - 1;
    while (split != space.axes.begin() &&
           count_points({split - 1, space.axes.end()}) <= 8 * unroll_)
      --split;
    const Extents inner = bounds_of(std::vector(split, space.axes.end()));
    const int64_t steps = product(inner);
    const int64_t unroll = inner.size() > 1 || steps < 2 * unroll_ + 2 ? steps : unroll_;
    builder_.loops({space.axes.begin(), split}, [&](const Indices& outer) {
      const auto at = [&](const Expr& expr, const Expr& step) {
        Indices point = outer;
        for (const Expr& index : unflatten(step, inner)) point.push_back(index);
        return substitute(expr, space.axes, point);
      };
      const auto multiply = [&](const Expr& step) {
        const Expr weights = first_weight + at(space.expressions[1], step) * panels_.width();
        sums.multiply_add([&](int r) { return at(data[r], step); },
                          [&](int v) {
                            return load_lanes(weights_, weights + v * panels_.lanes, panels_.lanes);
                          });
      };
      unrolled_loop(builder_, steps, unroll, multiply, [&](const Expr& step) {
        for (const Expr& row : upcoming) builder_.prefetch(row.source(), at(row.operand(0), step));
        if (!prefetch_weights_) return;
        // Each tile fetches its share of the next panel.
        const int64_t per_step = ceil_div(panels_.width(), tiles);
        const Expr done = (tile * depth() + at(space.expressions[1], step)) * per_step;
        prefetch_range(builder_, weights_, first_weight + depth() * panels_.width() + done,
                       unroll * per_step);
      });
    });
    for (int r = 0; r < tile_.rows; ++r) {
      for (int v = 0; v < tile_.vectors; ++v) {
        epilogues[r].store(panels_.first_column(panel * tile_.vectors + v),
                           leading_lanes(sums.at(r, v), panels_.used_lanes));
      }
    }
  }

  Epilogue epilogue_of_row(const Item& item, const Expr& row) const {
    const Indices local = unflatten(row, blocks_.block);
    Substitution position;
    for (size_t d = 0; d < local.size(); ++d)
      position.emplace(c_.rows[d].variable, item.start[d] + local[d]);
    return item.epilogue.at(position);
  }

  TemplateContext& context_;
  KernelBuilder& builder_;
  Contraction c_;
  DType type_;
  Epilogue epilogue_;
  ColumnPanels panels_;
  Value weights_;

  bool is_staged_ = true;
  TileShape tile_;
  RowBlocks blocks_;
  int64_t block_panels_ = 1;
  bool rows_outer_ = true;
  int64_t unroll_ = 1;
  bool prefetch_output_ = false;
  bool prefetch_weights_ = false;
  bool prefetch_data_ = false;
};

}  // namespace

bool emit_contraction(TemplateContext& context) {
  const auto* compute = context.task.stages.back().as<Compute>();
  auto contraction = compute != nullptr ? match_contraction(*compute) : std::nullopt;
  if (!contraction) return false;
  const bool may_transform = context.limits.fast_algorithms && contraction->batch.empty() &&
                             contraction->reduction.dtype() == DType::Float32 &&
                             contraction->weight.source().is_constant() &&
                             // Integer weights mean that the sums have to be exact.
                             is_float(contraction->weight.source().dtype());
  if (may_transform &&
      (emit_winograd(context, *contraction) || emit_strassen(context, *contraction)))
    return true;
  ContractionKernel(context, std::move(*contraction)).emit();
  return true;
}

}  // namespace ingot
