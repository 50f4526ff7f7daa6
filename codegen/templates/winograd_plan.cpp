#include "codegen/templates/winograd_plan.h"

#include <algorithm>

#include "graph/analysis/iteration_space.h"
#include "graph/ir/traverse.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

// The estimates below count vector multiply-adds; these are other work in that unit.
constexpr double kInputTransformPerProduct = 8;
constexpr double kOutputTransformPerSlot = 6;
constexpr double kWeightVectorFetch = 10;

Extents grid_of(const Convolution& v, int outputs) {
  Extents grid = bounds_of(v.others);
  grid.push_back(ceil_div(v.y.position.bound(), outputs));
  grid.push_back(ceil_div(v.x.position.bound(), outputs));
  return grid;
}

// Weights that come from memory hide behind the arithmetic only if there is enough of that.
double product_cost(double weight_vectors, int64_t rows) {
  const auto uses = static_cast<double>(rows);
  return weight_vectors * (std::max(uses, kWeightVectorFetch) + 0.2 * kWeightVectorFetch);
}

// For tiles of `outputs` squared, or for the direct convolution at 0.
double estimate_cost(const Convolution& v, int outputs, int lanes) {
  const auto channels = static_cast<double>(v.channel.bound());
  const auto columns = static_cast<double>(v.contraction.column.bound());
  if (outputs == 0) return product_cost(9 * channels * columns / lanes, product(grid_of(v, 1)));
  const WinogradForm form(outputs, static_cast<int>(v.y.stride));
  const int64_t tiles = product(grid_of(v, outputs));
  const double products = form.products() * form.products();
  const double transforms = kInputTransformPerProduct * products * channels +
                            kOutputTransformPerSlot * form.slots() * form.slots() * columns;
  return product_cost(products * channels * columns / lanes, tiles) +
         static_cast<double>(tiles) * transforms / lanes;
}

int choose_outputs(const TemplateContext& context, const Convolution& v, int lanes) {
  std::vector<int64_t> options = {0};
  int best = 0;
  for (const int outputs : {2, 4, 6}) {
    const int products = WinogradForm(outputs, static_cast<int>(v.y.stride)).products();
    if (products * products / 9.0 > context.limits.max_weight_growth ||
        (outputs == 6 && v.y.stride == 2) ||
        estimate_cost(v, outputs, lanes) > 1.5 * estimate_cost(v, 0, lanes)) {
      continue;
    }
    options.push_back(outputs);
    // The largest tile rounds the most and gains little, so it is left for a measurement to find.
    if (outputs < 6 && estimate_cost(v, outputs, lanes) < estimate_cost(v, best, lanes))
      best = outputs;
  }
  return static_cast<int>(context.chooser.choose("winograd", options, best));
}

}  // namespace

std::optional<Convolution> match_convolution(const TemplateContext& context, const Contraction& c) {
  const int lanes = context.lanes_of(DType::Float32);
  if (!context.limits.fast_algorithms || c.reduction.dtype() != DType::Float32 ||
      !c.weight.source().is_constant() || !c.batch.empty() || c.slides.size() != 2 ||
      c.depth.size() != 3 || c.column.bound() < lanes) {
    return std::nullopt;
  }
  const Slide& y = c.slides[0];
  const Slide& x = c.slides[1];
  const auto fits = [&](const Slide& slide) {
    return slide.tap.bound() == 3 && slide.dilation == 1 && slide.stride == y.stride &&
           slide.stride <= 2;
  };
  const Axis& channel = *std::find_if(c.depth.begin(), c.depth.end(), [&](const Axis& axis) {
    return axis.variable != y.tap.variable && axis.variable != x.tap.variable;
  });
  if (!fits(y) || !fits(x) || channel.bound() < lanes) return std::nullopt;
  std::vector<Axis> others = c.rows;
  std::erase_if(others, [&](const Axis& axis) {
    return axis.variable == y.position.variable || axis.variable == x.position.variable;
  });
  return Convolution{c, y, x, channel, others};
}

std::optional<WinogradPlan> choose_winograd_plan(const TemplateContext& context,
                                                 const Convolution& v) {
  Chooser& chooser = context.chooser;
  const Target& target = context.target;
  const int lanes = context.lanes_of(DType::Float32);
  const int outputs = choose_outputs(context, v, lanes);
  if (outputs == 0) return std::nullopt;
  WinogradPlan plan{WinogradForm(outputs, static_cast<int>(v.y.stride)),
                    grid_of(v, outputs),
                    {},
                    {},
                    ColumnPanels(v.contraction.column.bound(), lanes, 1)};

  // A block's inputs should stay in the second-level cache, but large weights, which are read
  // again for each block, need enough tiles to pay for that.
  const int64_t tiles = product(plan.grid);
  const int64_t tile_bytes =
      int64_t{4} * plan.form.products() * plan.form.products() * v.channel.bound();
  const bool are_weights_cached = tile_bytes * plan.panels.columns <= target.l2_cache_bytes / 2;
  const int64_t block =
      are_weights_cached ? 12 : std::max<int64_t>(target.l2_cache_bytes / 2 / tile_bytes, 24);
  plan.tile = choose_tile(context, tiles, plan.panels.count(), [&](int rows) {
    return fit_row_blocks({tiles}, block, rows).computed_rows(rows);
  });
  plan.panels.vectors = plan.tile.vectors;
  plan.blocks = choose_row_blocks(chooser, "block_tiles", {tiles}, block, plan.tile.rows);

  const int64_t blocks = plan.blocks.counts()[0];
  const bool is_uneven = 10 * round_up(blocks, target.threads) > 11 * blocks;
  plan.shares_input =
      blocks < 4 * context.wanted_items() && chooser.choose_flag("share_input", is_uneven);
  std::vector<int64_t> chunks;
  int64_t preferred = 1;
  for (int64_t panels = 1; panels <= std::min<int64_t>(plan.panels.count(), 8); ++panels) {
    if (plan.panels.count() % panels != 0) continue;
    chunks.push_back(panels);
    const int64_t items = blocks * plan.panels.count() / panels;
    if (panels * plan.panels.width() <= 32 &&
        (!plan.shares_input || items >= context.wanted_items())) {
      preferred = panels;
    }
  }
  plan.chunk_panels = chooser.choose("chunk_panels", chunks, preferred);
  plan.unroll = chooser.choose("unroll", {2, 4, 8}, 4);
  plan.prefetches = chooser.choose_flag("prefetch_weights", !are_weights_cached);
  return plan;
}

}  // namespace ingot
