// A contraction as a matrix product whose rows, columns and depth are its axes, flattened. A
// convolution's patches are never laid out in memory.

#include <algorithm>

#include "codegen/cuda/templates/block_product.h"
#include "codegen/cuda/templates/templates.h"
#include "codegen/schedule/epilogue.h"
#include "codegen/schedule/weight_packing.h"
#include "graph/analysis/iteration_space.h"
#include "support/arithmetic.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kSmallestSide = 16;
constexpr int64_t kMostSplits = 16;
constexpr int64_t kMostCounters = 4096;
constexpr int64_t kLargestWorkspace = int64_t{1} << 24;

struct Problem {
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;

  int64_t blocks(int64_t tile_rows, int64_t tile_columns) const {
    return batch * ceil_div(rows, tile_rows) * ceil_div(columns, tile_columns);
  }
};

class TileChooser {
 public:
  TileChooser(const TemplateContext& context, const Problem& problem, const ProductTile& kind,
              bool may_copy)
      : context_(context),
        chooser_(context.chooser),
        gpu_(*context.target.gpu),
        problem_(problem),
        tile_(kind),
        may_copy_(may_copy) {}

  ProductTile choose() {
    choose_sides();
    choose_parts();
    choose_depth();
    return tile_;
  }

 private:
  // In sums per thread, or per warp with tensor cores. More would spill.
  int64_t largest_part() const {
    return tile_.tensor_cores ? 2048 : size_of(tile_.type) > 4 ? 16 : 64;
  }
  int64_t longest_side() const { return tile_.tensor_cores ? 64 : 8; }
  int64_t most_parts() const { return most_threads(gpu_) / (tile_.tensor_cores ? kWarp : 1); }

  std::vector<int64_t> sides(int64_t extent, int64_t other_side) const {
    // The parts must cover the tile's area, and in a narrow tile also its length.
    const int64_t fitting =
        std::min(most_parts() * largest_part() / other_side, most_parts() * longest_side());
    const int64_t most = std::min({next_power_of_two(extent), fitting, int64_t{128}});
    return powers_of_two(kSmallestSide, std::max(most, kSmallestSide));
  }

  // The products take as long as on the busiest multiprocessor, but all share the cache's
  // bandwidth.
  int64_t cost(int64_t rows, int64_t columns) const {
    const int64_t products_per_load = tile_.tensor_cores ? 64 : 16;
    const int64_t blocks = problem_.blocks(rows, columns);
    // About half a block's time goes to waiting that no other block fills.
    const int64_t halves = 2 * ceil_div(blocks, gpu_.multiprocessors) + 1;
    return halves * rows * columns * gpu_.multiprocessors +
           2 * blocks * products_per_load * (rows + columns);
  }

  int64_t best_columns(int64_t rows) const {
    const std::vector<int64_t> options = sides(problem_.columns, rows);
    return *std::min_element(options.begin(), options.end(),
                             [&](int64_t a, int64_t b) { return cost(rows, a) < cost(rows, b); });
  }

  void choose_sides() {
    const std::vector<int64_t> options = sides(problem_.rows, kSmallestSide);
    const int64_t best = *std::min_element(
        options.begin(), options.end(),
        [&](int64_t a, int64_t b) { return cost(a, best_columns(a)) < cost(b, best_columns(b)); });
    tile_.rows = chooser_.choose("block_rows", options, best);
    tile_.columns = chooser_.choose("block_columns", sides(problem_.columns, tile_.rows),
                                    best_columns(tile_.rows));
  }

  void choose_parts() {
    const bool warps = tile_.tensor_cores;
    const int64_t area = tile_.rows * tile_.columns;
    const int64_t least_side = warps ? 16 : 2;
    const int64_t widest = std::min(longest_side(), tile_.columns);
    const int64_t tallest = std::min(longest_side(), tile_.rows);
    // Enough threads to load the tile quickly, and each with enough sums to pay for its reads.
    const int64_t least = std::max(area / most_parts(), least_side * least_side);
    const int64_t most = std::min({largest_part(), widest * tallest, area / (warps ? 1 : kWarp)});
    const int64_t part = chooser_.choose("part_sums", powers_of_two(least, most),
                                         std::clamp(area / (warps ? 4 : 128), least, most));
    const int64_t narrowest = std::max(least_side, part / tallest);
    const int64_t broadest = std::min(widest, part / least_side);
    const int64_t preferred = warps ? context_.shared_or("part_columns", 32) : 4;
    tile_.part_columns = chooser_.choose("part_columns", powers_of_two(narrowest, broadest),
                                         std::clamp(preferred, narrowest, broadest));
    tile_.part_rows = part / tile_.part_columns;
  }

  void choose_depth() {
    const auto fits = [&](int64_t depth, bool double_buffer) {
      ProductTile trial = tile_;
      trial.depth = depth;
      trial.double_buffer = double_buffer;
      return trial.shared_bytes() <= most_shared_bytes(gpu_);
    };
    const int64_t least = tile_.tensor_cores ? 16 : 8;
    const int64_t most_fetched = tile_.tensor_cores ? 64 : 24;
    int64_t most = least;
    while (most < (tile_.tensor_cores ? 64 : 16) && most < problem_.depth &&
           fits(2 * most, false) &&
           (tile_.rows + tile_.columns) * 2 * most <= most_fetched * tile_.threads()) {
      most *= 2;
    }
    tile_.depth =
        chooser_.choose("block_depth", powers_of_two(least, most), std::min(2 * least, most));
    if (may_copy_ && problem_.depth > tile_.depth) choose_stages();
    tile_.double_buffer = tile_.stages == 0 && problem_.depth > tile_.depth &&
                          fits(tile_.depth, true) && chooser_.choose_flag("double_buffer", true);
  }

  void choose_stages() {
    constexpr int64_t kUsualStages = 4;
    std::vector<int64_t> options = {0};
    int64_t preferred = 0;
    ProductTile trial = tile_;
    for (const int64_t stages : {3, 4, 6}) {
      trial.stages = stages;
      if (trial.shared_bytes() > most_requested_shared_bytes(gpu_)) break;
      options.push_back(stages);
      if (stages <= kUsualStages && trial.shared_bytes() <= most_shared_bytes(gpu_))
        preferred = stages;
      if (stages > ceil_div(problem_.depth, tile_.depth)) break;
    }
    tile_.stages = chooser_.choose("stages", options, preferred);
  }

  const TemplateContext& context_;
  Chooser& chooser_;
  const Gpu& gpu_;
  Problem problem_;
  ProductTile tile_;
  bool may_copy_;
};

class ContractionKernel {
 public:
  ContractionKernel(TemplateContext& context, Contraction contraction)
      : context_(context),
        builder_(context.builder),
        contraction_(std::move(contraction)),
        problem_{count_points(contraction_.batch), count_points(contraction_.rows),
                 contraction_.column.bound(), count_points(contraction_.depth)},
        data_(builder_.lower(contraction_.data)),
        epilogue_(builder_, contraction_, context.task.outputs()[0]) {
    // The depth runs in the order of the data in memory: for a convolution, channels last.
    if (const Expr load = largest_load(data_); load.has_value()) {
      std::stable_sort(contraction_.depth.begin(), contraction_.depth.end(),
                       [&](const Axis& a, const Axis& b) {
                         return mean_stride(load.operand(0), a) > mean_stride(load.operand(0), b);
                       });
    }
    ProductTile kind{contraction_.reduction.dtype()};
    kind.tensor_cores = uses_tensor_cores(context.target, kind.type, contraction_.data.dtype(),
                                          contraction_.weight.dtype());
    kind.interleaved = kind.tensor_cores && contraction_.weight.source().is_constant();
    const bool may_copy =
        kind.tensor_cores && context.target.gpu->architectures.front() >= 80 &&
        can_copy_directly({data_, contraction_.rows, contraction_.depth}) &&
        (contraction_.weight.source().is_constant() || can_copy_directly(weight_operand()));
    tile_ = TileChooser(context, problem_, kind, may_copy).choose();
    choose_splits();
  }

  void emit() {
    const Operand weight = weight_operand();
    const Extents partial_extents = {splits_, problem_.batch, problem_.rows, problem_.columns};
    const Value partial =
        splits_ > 1 ? builder_.shared_scratch("partial", tile_.type, product(partial_extents))
                    : Value();
    const Extents strides = row_major_strides(partial_extents);

    // Blocks that run at the same time differ in their columns, and share the data in the cache.
    const Extents blocks = {splits_, problem_.batch, ceil_div(problem_.rows, tile_.rows),
                            ceil_div(problem_.columns, tile_.columns)};
    builder_.parallel(blocks, tile_.threads(), [&](const Indices& block, const Expr& thread) {
      const Substitution batch = position_in(contraction_.batch, block[1]);
      emit_block_product(
          builder_, tile_, thread,
          {substitute(data_, batch), contraction_.rows, contraction_.depth},
          {substitute(weight.element, batch), weight.across, weight.depth},
          {block[2] * tile_.rows, block[3] * tile_.columns, block[0] * (steps_ * tile_.depth),
           steps_},
          problem_.columns, [&](const Expr& row, const Expr& column, const Expr& sums) {
            if (partial) {
              builder_.store(partial, flatten({block[0], block[1], row, column}, strides), sums);
            } else {
              finish(block[1], row, column, sums);
            }
          });
      if (!partial) return;
      const Expr is_last = builder_.local("last", boolean(false));
      const Expr tile = flatten({block[1], block[2], block[3]},
                                row_major_strides({blocks.begin() + 1, blocks.end()}));
      builder_.together({Collective::Kind::Arrive, is_last, {tile, splits_}});
      builder_.when(is_last, [&] { add_up_splits(partial, strides, block, thread); });
    });
  }

 private:
  // Where the tiles are too few for the GPU, several blocks share the depth of each.
  void choose_splits() {
    const int64_t steps = ceil_div(problem_.depth, tile_.depth);
    const int64_t room = kLargestWorkspace / (problem_.batch * problem_.rows * problem_.columns);
    const int64_t blocks = problem_.blocks(tile_.rows, tile_.columns);
    const int64_t most =
        blocks > kMostCounters ? 1 : std::max<int64_t>(std::min({kMostSplits, steps / 2, room}), 1);
    int64_t preferred = 1;
    while (2 * preferred <= most && preferred * blocks <= context_.target.gpu->multiprocessors &&
           steps / preferred >= 16) {
      preferred *= 2;
    }
    steps_ = ceil_div(steps, context_.chooser.choose("splits", powers_of_two(1, most), preferred));
    splits_ = ceil_div(steps, steps_);
  }

  // The tile's last block does this, in a fixed order, so that no result depends on which it is.
  void add_up_splits(const Value& partial, const Extents& strides, const Indices& block,
                     const Expr& thread) {
    const int lanes = vector_lanes(tile_.type, problem_.columns);
    const Extents vectors = {tile_.rows, tile_.columns / lanes};
    builder_.loop("round", ceil_div(product(vectors), tile_.threads()), [&](const Expr& round) {
      const Expr number = round * tile_.threads() + thread;
      const Indices at = unflatten(minimum(number, product(vectors) - 1), vectors);
      const Expr row = block[2] * tile_.rows + at[0];
      const Expr column = block[3] * tile_.columns + at[1] * lanes;
      const Expr exists =
          lt(number, product(vectors)) & lt(row, problem_.rows) & lt(column, problem_.columns);
      builder_.when(exists, [&] {
        const Expr sums = builder_.local("sums", literal(tile_.type, 0, lanes));
        builder_.loop("split", splits_, [&](const Expr& split) {
          const Expr index = flatten({split, block[1], row, column}, strides);
          builder_.assign(sums, sums + load_lanes(partial, index, lanes));
        });
        finish(block[1], row, column, sums);
      });
    });
  }

  void finish(const Expr& batch, const Expr& row, const Expr& column, const Expr& sums) const {
    Substitution position = position_in(contraction_.batch, batch);
    position.merge(position_in(contraction_.rows, row));
    epilogue_.at(position).store(column, sums);
  }

  Operand weight_operand() {
    const Value& weight = contraction_.weight.source();
    if (!weight.is_constant()) {
      return {builder_.lower(contraction_.weight), {contraction_.column}, contraction_.depth};
    }
    // Padding with zeros spares the loads their conditions, unless another kernel has fixed less.
    const Axis depth("depth", shared_extent("depth", {.least = problem_.depth,
                                                      .own = splits_ * steps_ * tile_.depth}));
    const Axis column(
        "column", shared_extent("columns", {.least = problem_.columns,
                                            .own = round_up(problem_.columns, tile_.columns),
                                            .unit = tile_.interleaved ? tile_.part_columns : 1}));
    if (tile_.interleaved) builder_.note_packing("part_columns", tile_.part_columns);
    std::vector<Axis> natural = contraction_.batch;
    natural.insert(natural.end(), contraction_.depth.begin(), contraction_.depth.end());
    natural.push_back(contraction_.column);
    const Value matrix = rearranged(natural, converted(contraction_.weight, tile_.operand_type()));

    Indices index = indices_of(contraction_.batch);
    for (const Expr& part : unflatten(depth.index(), bounds_of(contraction_.depth))) {
      index.push_back(part);
    }
    index.push_back(tile_.column_at(column.index()));
    const Expr exists = lt(depth.index(), problem_.depth) & lt(index.back(), problem_.columns);
    std::vector<Axis> axes = contraction_.batch;
    axes.insert(axes.end(), {depth, column});
    const Value packed =
        builder_.packed_input(weight, rearranged(axes, guard(exists, matrix(index), 0)));
    return {packed({position_in(axes)}), {column}, {depth}};
  }

  struct PaddedExtent {
    int64_t least;
    int64_t own;
    int64_t unit = 1;
  };

  // The extent that another kernel has padded the weights to, if it suits this one.
  int64_t shared_extent(const std::string& name, const PaddedExtent& padded) {
    const int64_t shared = context_.shared_or(name, padded.own);
    const int64_t extent =
        shared >= padded.least && shared % padded.unit == 0 ? shared : padded.own;
    builder_.note_packing(name, extent);
    return extent;
  }

  TemplateContext& context_;
  KernelBuilder& builder_;
  Contraction contraction_;
  Problem problem_;
  Expr data_;
  Epilogue epilogue_;
  ProductTile tile_;
  int64_t splits_ = 1;
  /// Per split.
  int64_t steps_ = 1;
};

}  // namespace

bool emit_contraction(TemplateContext& context) {
  const auto* contraction = std::get_if<Contraction>(&context.task.structure);
  if (contraction == nullptr || !contraction->is_static()) return false;
  ContractionKernel(context, *contraction).emit();
  return true;
}

}  // namespace ingot::cuda
