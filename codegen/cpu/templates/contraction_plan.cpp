#include "codegen/cpu/templates/contraction_plan.h"

#include <algorithm>

#include "codegen/cpu/templates/matrix_loop.h"
#include "codegen/cpu/templates/staging.h"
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

class Planner {
 public:
  Planner(const TemplateContext& context, ContractionPlan& plan)
      : context_(context), builder_(context.builder), plan_(plan), c_(plan.contraction) {}

  void choose() {
    if (c_.rows.empty()) c_.rows.emplace_back("row", 1);
    order_axes();
    choose_matrix_unit();
    choose_unfolding();
    choose_staging();
    if (can_flatten_rows()) flatten_rows();
    choose_tiling();
    choose_inner_loop();
  }

 private:
  int64_t data_bytes() const { return size_of(plan_.micro_kernel.data_type); }
  int64_t group() const { return plan_.micro_kernel.depth_group; }
  int64_t depth() const { return typical_points(c_.depth); }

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
    if (!suits_matrix_unit(context_.target, plan_.micro_kernel) || is_tap(c_, c_.depth.back()) ||
        !c_.column.is_static() || !are_static(c_.depth)) {
      return;
    }
    const bool is_deep = is_float(plan_.micro_kernel.data_type) || depth() >= kLeastMatrixBytes;
    plan_.on_matrices =
        context_.chooser.choose_flag("matrix_unit", is_deep && typical_points(c_.rows) > 2);
  }

  // Whether fragments that stay within a line would leave much of the matrix unit idle.
  bool has_short_lines() const {
    const int64_t line = typical(c_.rows.back());
    return plan_.on_matrices && 4 * line < 3 * round_up(line, kMatrixRows);
  }

  // A copy of each window on its own is larger than a block with its halo, unless the taps lie far
  // apart. It also lets the matrix unit's fragments cross the ends of short lines.
  void choose_unfolding() {
    constexpr int64_t kLeastWideDilation = 4;
    const bool has_wide_halo = std::ranges::any_of(
        c_.window_axes, [](const WindowAxis& axis) { return axis.dilation >= kLeastWideDilation; });
    if (c_.window_axes.empty() || !(plan_.on_matrices || has_wide_halo)) return;

    const int64_t columns = typical(c_.column);
    is_unfolded_ = context_.chooser.choose_flag(
        "unfold", (has_wide_halo && c_.window_axes.size() > 1 && columns >= 32) ||
                      (has_short_lines() && columns >= 128));
    if (is_unfolded_) c_.window_axes.clear();
  }

  void choose_staging() {
    const Expr data = builder_.lower(c_.data);
    bool is_plain = data.op() == Op::Load && data.dtype() == plan_.micro_kernel.data_type;
    for_each_subexpression(data, [&](const Expr& part) {
      const bool is_linear = part.op() == Op::Add || part.op() == Op::Mul || part.op() == Op::Var;
      for (const Axis& axis : c_.depth) {
        if (!is_linear && part != data && depends_on(part, axis.variable)) is_plain = false;
      }
    });
    // The matrix unit reads whole fragments, which only a copy has room for.
    if (!is_plain || is_unfolded_ || (plan_.on_matrices && !are_static(c_.rows))) return;
    if (plan_.on_matrices && !stride_along(data.operand(0), c_.rows.back().variable)) return;
    const Axis& grouped = c_.depth.back();
    if (group() > 1 && (floor_mod(grouped.extent, group()) != Expr(0) ||
                        stride_along(data.operand(0), grouped.variable) != 1)) {
      return;
    }
    // Where each step of the depth is in another cache line, a compact copy pays if it is reused.
    const bool is_scattered = mean_stride(data.operand(0), c_.depth.back()) > 1;
    plan_.is_staged = context_.chooser.choose_flag(
        "stage_data", (is_scattered || (has_short_lines() && !rows_lie_evenly())) &&
                          typical(c_.column) > int64_t{8} * plan_.panels.lanes);
  }

  // Without windows to copy, tiles and blocks may cross from one line of an image to the next.
  bool can_flatten_rows() const {
    if (plan_.is_staged) return c_.window_axes.empty();
    return (!plan_.on_matrices && are_static(c_.rows)) || rows_lie_evenly();
  }

  bool rows_lie_evenly() const {
    const Axis row = all_rows();
    const Expr address = substitute(source_address(builder_, c_.data), split_into_rows(row));
    // The stride may be a size.
    const Expr next = substitute(address, {{row.variable, row.variable + 1}});
    return are_static(c_.rows) ? stride_along(address, row.variable).has_value()
                               : !depends_on(next - address, row.variable);
  }

  Axis all_rows() const {
    return {"row", Dim(count_points(c_.rows), product_of(sizes_of(c_.rows)))};
  }

  Substitution split_into_rows(const Axis& row) const {
    return fix_axes(c_.rows, point_at(row.index(), sizes_of(c_.rows)));
  }

  void flatten_rows() {
    const Axis row = all_rows();
    const Substitution split = split_into_rows(row);
    c_.data = substitute(c_.data, split);
    plan_.flattened_rows = split;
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

  // Among rows of run-time size, a tile stays within a line or a static image.
  int64_t most_tile_rows() const {
    const std::vector<Axis> inner(c_.rows.begin() + 1, c_.rows.end());
    return !inner.empty() && are_static(inner) && count_points(inner) >= kFewestBlockRows
               ? count_points(inner)
               : c_.rows.back().bound();
  }

  void choose_vector_tiles(int64_t items) {
    const Target& target = context_.target;
    const Shape shape = shape_of(c_.rows);
    const int64_t rows = typical_points(c_.rows);
    // Each block reads all the weights, and large ones come from memory.
    const bool has_far_weights =
        typical(c_.column) * depth() * data_bytes() > 2 * target.l2_cache_bytes;
    const int64_t room = target.l2_cache_bytes / 3 * (has_far_weights ? 2 : 1);
    const int64_t fit = room / (data_per_row() * data_bytes());
    const int64_t block_rows = std::min(
        {std::max<int64_t>(fit, 24), std::max(rows / items, kFewestBlockRows), int64_t{512}});

    const auto computed_rows = [&](int tile_rows) {
      return fit_row_blocks(shape, block_rows, tile_rows).computed_rows(tile_rows);
    };
    const TileShape tile = choose_tile(
        context_, plan_.micro_kernel,
        {.most_rows = are_static(c_.rows) ? rows : most_tile_rows(),
         .column_vectors = plan_.panels.count(),
         .fewest_panels = target.threads /
                          (typical_points(c_.batch) * ceil_div(rows, block_rows + block_rows / 4)),
         .computed_rows = computed_rows});
    plan_.panels.vectors = tile.vectors;
    plan_.blocks = choose_row_blocks(context_.chooser, "block_rows", shape, block_rows, tile.rows);
    plan_.tiles = RowTiles::for_vectors(plan_.blocks.block, tile.rows);
  }

  void choose_matrix_tiles(int64_t items) {
    // Pairs of vectors load the least, but an odd one out is worked twice.
    const int64_t vectors = plan_.panels.count();
    const int64_t widest = std::min<int64_t>(vectors, 2);
    plan_.panels.vectors = static_cast<int>(context_.chooser.choose(
        "tile_vectors", {1, widest}, vectors % 2 == 1 && vectors < 8 ? 1 : widest));
    const int fragments = kMatrixSums / plan_.panels.vectors;

    // The unit takes weights faster than any outer cache gives them, so large ones are read as few
    // times as can be.
    const int64_t cache = context_.target.l2_cache_bytes;
    const bool has_large_weights = typical(c_.column) * depth() * data_bytes() >= cache / 2;
    const int64_t fit = (has_large_weights ? cache : cache / 4) / (data_per_row() * data_bytes());
    const int64_t rows = typical_points(c_.rows);
    const int64_t share = has_large_weights ? rows : std::max(rows / items, kFewestBlockRows);
    const int64_t tile_rows =
        std::min<int64_t>(count_points(c_.rows), int64_t{fragments} * kMatrixRows);
    plan_.blocks = choose_row_blocks(context_.chooser, "block_rows", shape_of(c_.rows),
                                     std::max(std::min({fit, share, int64_t{1024}}), tile_rows), 1);
    plan_.tiles = RowTiles::for_matrices(plan_.blocks.block, fragments);
  }

  void choose_tiling() {
    const Target& target = context_.target;
    Chooser& chooser = context_.chooser;
    int64_t items = ceil_div(context_.wanted_items(), typical_points(c_.batch));
    if (plan_.on_matrices) {
      choose_matrix_tiles(items);
      // Each block of columns copies the data again, which is dear beside so fast a product.
      if (plan_.is_staged) items = std::min<int64_t>(items, target.threads);
    } else {
      choose_vector_tiles(items);
    }

    const auto panels_for = [&](int64_t column_blocks) {
      return ceil_div(plan_.panels.count(), column_blocks);
    };
    int64_t column_blocks = ceil_div(items, product(plan_.blocks.counts()));
    while (column_blocks * product(plan_.blocks.counts()) % target.threads != 0 &&
           column_blocks > 1)
      ++column_blocks;
    plan_.block_panels =
        chooser.choose("block_panels", {panels_for(1), panels_for(2), panels_for(4), panels_for(8)},
                       panels_for(column_blocks));
    plan_.true_block_panels = plan_.block_panels;
    if (!are_static(c_.rows) && target.threads > 1) share_among_threads();

    // Weights that all stay in the first-level cache let data and results stream through in order.
    const int64_t weight_bytes = plan_.block_panels * plan_.panels.width() * depth() *
                                 size_of(plan_.micro_kernel.weight_type);
    // The matrix unit reads them from the second level either way, so there it is enough that the
    // results outweigh the data.
    const bool are_near = weight_bytes <= 2 * target.l1_cache_bytes ||
                          (plan_.on_matrices && weight_bytes <= target.l2_cache_bytes / 2 &&
                           typical(c_.column) > depth());
    // Results that far outweigh their data are written faster a panel at a time.
    const bool expands = group() == 1 && typical(c_.column) >= 4 * depth();
    plan_.rows_outer =
        !context_.task.decodes_weights && (plan_.block_panels == 1 || plan_.tiles.count() == 1 ||
                                           chooser.choose_flag("rows_outer", are_near && !expands));
  }

  // A size below the typical may leave too few blocks of rows, and the columns are then cut finer.
  void share_among_threads() {
    const int64_t threads = context_.target.threads;
    // Each thread that has rows of its own reads all the weights.
    if (typical(c_.column) * depth() * data_bytes() <= context_.target.l2_cache_bytes / 2) {
      plan_.blocks.threads = threads;
    }
    const Expr items = product_of(plan_.blocks.true_counts()) * product_of(sizes_of(c_.batch));
    const Expr is_even = eq(floor_mod(items, threads), 0) | ge(items, context_.wanted_items());
    const int64_t share = ceil_div(plan_.panels.count(), threads);
    plan_.true_block_panels =
        select(is_even, plan_.block_panels, std::min(plan_.block_panels, share));
  }

  void choose_inner_loop() {
    Chooser& chooser = context_.chooser;
    if (!plan_.on_matrices)
      plan_.unroll = TileShape{plan_.tiles.rows(), plan_.panels.vectors}.choose_unroll(
          chooser, plan_.micro_kernel);
    plan_.overlaps_epilogue =
        plan_.on_matrices && plan_.blocks.are_equal() &&
        chooser.choose_flag("overlap_epilogue", depth() * data_bytes() >= kLeastOverlappedBytes);
    plan_.prefetch_output = chooser.choose_flag("prefetch_output", !plan_.overlaps_epilogue);
    plan_.prefetch_weights = (!plan_.rows_outer || plan_.block_panels == 1) &&
                             plan_.tiles.count() > 1 && are_static(c_.depth) &&
                             !context_.task.decodes_weights &&
                             chooser.choose_flag("prefetch_weights", !plan_.rows_outer);
    // A tile of vectors asks for its rows at every step, which narrow operands take too many of.
    const bool streams_in_place =
        (group() == 1 || plan_.on_matrices) &&
        typical_points(c_.rows) * depth() * data_bytes() > 2 * context_.target.l1_cache_bytes;
    plan_.prefetch_data =
        plan_.tiles.count() > 1 && (plan_.is_staged || c_.rows.size() == 1) &&
        chooser.choose_flag("prefetch_data",
                            plan_.is_staged ? streams_data(context_) : streams_in_place);
  }

  const TemplateContext& context_;
  KernelBuilder& builder_;
  ContractionPlan& plan_;
  Contraction& c_;
  bool is_unfolded_ = false;
};

}  // namespace

ContractionPlan plan_contraction(const TemplateContext& context, const Contraction& contraction) {
  MicroKernel micro_kernel = context.task.decodes_weights
                                 ? plain_micro_kernel(context, DType::Float32)
                                 : choose_micro_kernel(context, contraction);
  const ColumnPanels panels(contraction.column.dim(), micro_kernel.lanes, 1);
  micro_kernel.lanes = panels.lanes;
  ContractionPlan plan{contraction, micro_kernel, panels};
  Planner(context, plan).choose();
  return plan;
}

}  // namespace ingot::cpu
