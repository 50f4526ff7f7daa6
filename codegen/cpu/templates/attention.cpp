// Attention with an online softmax. A work item is a block of queries, one to a lane, so the
// softmax needs no work across lanes. It passes over the keys a block at a time, and the scores
// never leave the first-level cache.

#include <algorithm>
#include <limits>

#include "codegen/cpu/templates/matrix_loop.h"
#include "codegen/cpu/templates/nest_loops.h"
#include "codegen/cpu/templates/staging.h"
#include "codegen/cpu/templates/templates.h"
#include "codegen/cpu/templates/tile_loop.h"
#include "codegen/cpu/templates/tile_shape.h"
#include "graph/analysis/iteration_space.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

constexpr DType kFloat = DType::Float32;
constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

// The rows of what is kept for each query: the largest score so far, what that was before this
// block of keys, the sum of the powers, and the factor that makes earlier sums relative to the new
// largest score.
constexpr int kLargest = 0;
constexpr int kLargestBefore = 1;
constexpr int kTotal = 2;
constexpr int kCorrection = 3;
constexpr int kStateRows = 4;

std::vector<Axis> followed_by(std::vector<Axis> front, const std::vector<Axis>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// The lanes of `vectors` in turn, as `type`.
Expr interleaved(const std::vector<Expr>& vectors, DType type) {
  Expr all = cast(type, concatenate(vectors));
  if (vectors.size() == 1) return all;
  const auto count = static_cast<int>(vectors.size());
  std::vector<int> pattern;
  for (int lane = 0; lane < all.lanes(); ++lane) {
    pattern.push_back(lane % count * vectors[0].lanes() + lane / count);
  }
  return shuffle(all, all, pattern);
}

// Whether `score` only rises, or only falls, as `product` does. Masks, scales and caps are so.
bool is_monotonic(const Expr& score, const Expr& product) {
  if (score == product || !depends_on(score, product)) return true;
  const auto moves = [&](const Expr& operand) { return depends_on(operand, product); };
  const Op op = score.op();
  const bool has_one_way = std::ranges::count_if(score.operands(), moves) == 1;
  const bool keeps_order =
      op == Op::Select || op == Op::Guard
          ? !moves(score.operand(0))
          : has_one_way && is_float(score.dtype()) &&
                (op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Neg ||
                 op == Op::Cast || op == Op::Tanh || op == Op::Min || op == Op::Max ||
                 (op == Op::Div && moves(score.operand(0))));
  return keeps_order && std::ranges::all_of(score.operands(), [&](const Expr& operand) {
           return is_monotonic(operand, product);
         });
}

class AttentionKernel {
 public:
  AttentionKernel(TemplateContext& context, const Attention& attention)
      : context_(context),
        builder_(context.builder),
        attention_(attention),
        product_(attention.softmax->scores),
        micro_kernel_(context.target.precision == Precision::BFloat16
                          ? bfloat16_micro_kernel(context)
                          : plain_micro_kernel(context, kFloat)),
        lanes_(micro_kernel_.lanes),
        on_matrices_(suits_matrix_unit(context.target, micro_kernel_)) {}

  void emit() {
    choose_tiling();
    pack_keys();
    pack_values();
    const DType type = micro_kernel_.weight_type;
    queries_ = builder_.private_scratch("queries", type, padded(depth()) * width());
    scores_ = builder_.private_scratch("scores", kFloat, block_keys_ * width());
    powers_ = group() == 1
                  ? scores_
                  : builder_.private_scratch("powers", type, padded(block_keys_) * width());
    if (on_matrices_)
      products_ = builder_.private_scratch("products", kFloat, tile_.rows * width());
    sums_ = builder_.private_scratch("sums", kFloat, features() * width());
    state_ = builder_.private_scratch("state", kFloat, kStateRows * width());

    const Axis& queries = product_.query;
    Indices grid = sizes_of(product_.batch);
    grid.push_back(ceil_div(queries.extent, width()));
    const bool overlap = queries.is_static() && queries.bound() % width() != 0;
    builder_.parallel_blocks(grid, overlap, [&](const Indices& item) {
      AxisBlock block = block_of(builder_, queries, item.back(), width());
      block.start = builder_.let("query", block.start);
      emit_item({item.begin(), item.end() - 1}, block);
    });
  }

 private:
  // The score with the item's batch in place, and its query counted from the item's first.
  struct Item {
    Axis query;
    Expr score;
    Expr batch_number;
  };

  int64_t depth() const { return count_points(product_.depth); }
  int64_t features() const { return attention_.feature().bound(); }
  int64_t width() const { return int64_t{tile_.vectors} * lanes_; }
  int64_t keys() const { return product_.key.bound(); }
  int group() const { return micro_kernel_.depth_group; }
  /// A product's depth, in whole instructions.
  template <typename Size>
  Size padded(const Size& depth) const {
    return round_up(depth, int64_t{group()} * (on_matrices_ ? kMatrixGroups : 1));
  }
  /// The matrix unit multiplies whole tiles, so it may read this many rows too far.
  int64_t spare_rows() const { return on_matrices_ ? tile_.rows : 0; }

  bool may_be_causal() const {
    return depends_on(product_.score, product_.key.variable) &&
           depends_on(product_.score, product_.query.variable) &&
           is_monotonic(product_.score, product_.product);
  }

  void choose_tiling() {
    // A last block of a run-time number of queries is mostly idle, so such blocks are narrow.
    constexpr int64_t kMostRunTimeQueries = 32;
    const int64_t queries =
        product_.query.is_static() ? product_.query.bound() : kMostRunTimeQueries;
    const int64_t batch = typical_points(product_.batch);
    // Wide blocks of queries must leave some for each thread.
    const int64_t widest = std::max(queries * batch / context_.wanted_items(), int64_t{2} * lanes_);
    const auto computed_rows = [&](int rows) { return round_up(features(), rows); };
    tile_ = on_matrices_ ? TileShape{2 * kMatrixRows, 2}
                         : choose_tile(context_, micro_kernel_,
                                       {.most_rows = std::min(keys(), features()),
                                        .column_vectors = ceil_div(queries, lanes_),
                                        .most_vectors = std::min(queries, widest) / lanes_,
                                        .computed_rows = computed_rows});
    const auto keys_in = [&](int64_t bytes) {
      const int64_t fit = std::max<int64_t>(bytes / (width() * size_of(kFloat)), 1);
      return std::min(keys(),
                      padded(round_up(ceil_div(keys(), ceil_div(keys(), fit)), tile_.rows)));
    };
    const int64_t cache = context_.target.l1_cache_bytes;
    // Small blocks let a mask hide more of them, which a few keys do not repay.
    const bool skips_blocks = may_be_causal() && keys() > 64;
    block_keys_ = context_.chooser.choose(
        "block_keys", {keys_in(cache / 4), keys_in(cache / 2), keys_in(cache), keys_in(2 * cache)},
        keys_in(skips_blocks ? cache / 6 : cache / 2));
    if (!on_matrices_) unroll_ = tile_.choose_unroll(context_.chooser, micro_kernel_);
  }

  // `element` of `axes` as an operand, at a `position` that may lie in the zeros after them.
  Expr padded_element(const Expr& element, const std::vector<Axis>& axes,
                      const Expr& position) const {
    const Expr placed = substitute(element, axes, unflatten(position, bounds_of(axes)));
    const DType type = micro_kernel_.data_type;
    return guard(lt(position, product_of(sizes_of(axes))), cast(type, placed), literal(type, 0));
  }

  // A dense copy for the items to share, as [batch][row][inner], with the inner axes padded.
  Value pack(const std::string& name, const Expr& source, const Axis& row,
             const std::vector<Axis>& inner) {
    const int64_t length = padded(count_points(inner));
    std::vector<Axis> axes = followed_by(followed_by(product_.batch, {row}), inner);
    Expr element = cast(micro_kernel_.data_type, builder_.lower(source));
    if (const Expr count = product_of(sizes_of(inner)); padded(count) != count) {
      axes = followed_by(product_.batch, {row, Axis("padded", Dim(length, padded(count)))});
      element = padded_element(builder_.lower(source), inner, axes.back().variable);
    }
    Value buffer =
        builder_.shared_scratch(name, element.dtype(), count_points(axes) + spare_rows() * length);
    emit_parallel_nest(context_, {axes, buffer, position_in(axes), element});
    return buffer;
  }

  void pack_keys() { keys_ = pack("keys", product_.key_factor, product_.key, product_.depth); }

  // Groups are taken along the keys, which must then lie together.
  void pack_values() {
    const Expr value = cast(kFloat, attention_.value);
    values_ = group() == 1 ? pack("values", value, product_.key, {attention_.feature()})
                           : pack("values", value, attention_.feature(), {product_.key});
  }

  Expr position_of_value(const Expr& batch, const Expr& key, const Expr& feature) const {
    return group() == 1 ? (batch * keys() + key) * features() + feature
                        : (batch * features() + feature) * padded(keys()) + key;
  }

  // As [depth / group][query][group].
  void pack_queries(const Expr& element, const Axis& query) {
    if (group() == 1) {
      const std::vector<Axis> panel = followed_by(product_.depth, {query});
      emit_nest(context_, {panel, queries_, position_in(panel), element});
      return;
    }
    const Axis step("step", padded(depth()) / group());
    const Expr word = packed_word(group(), [&](int i) {
      return padded_element(element, product_.depth, step.index() * group() + i);
    });
    emit_nest(context_, {{step, query},
                         builder_.view_as(queries_, DType::UInt32),
                         position_in({step, query}),
                         word});
  }

  Expr load(const Value& buffer, const Expr& row, int vector) const {
    return load_lanes(buffer, row * width() + vector * lanes_, lanes_);
  }

  void store(const Value& buffer, const Expr& row, int vector, const Expr& value) {
    builder_.store(buffer, row * width() + vector * lanes_, value);
  }

  void emit_item(const Indices& batch, const AxisBlock& block) {
    const Axis query("query", width());
    const auto at = [&](const Expr& expr, const Expr& index) {
      return substitute(substitute(expr, product_.batch, batch),
                        {{product_.query.variable, block.start + index}});
    };
    // Lanes past the last query repeat it.
    const auto here = [&](const Expr& expr) {
      return at(expr, minimum(query.index(), block.axis.extent - 1));
    };
    pack_queries(here(builder_.lower(product_.query_factor)), query);
    const std::vector<Axis> results = {attention_.feature(), query};
    emit_nest(context_, {results, sums_, position_in(results), literal(kFloat, 0)});
    for (int v = 0; v < tile_.vectors; ++v) {
      store(state_, kLargest, v, literal(kFloat, kMinusInfinity, lanes_));
      store(state_, kLargestBefore, v, literal(kFloat, kMinusInfinity, lanes_));
      store(state_, kTotal, v, literal(kFloat, 0, lanes_));
    }

    const Item item{query, here(builder_.lower(product_.score)), here(position_in(product_.batch))};
    const auto emit_keys = [&](const Expr& first, const Expr& count) {
      const Axis key("key", Dim::of(count));
      const Expr score = with_masks_staged(
          substitute(item.score, {{product_.key.variable, first + key.index()}}), {key, query});
      const bool may_skip = may_be_causal() && keys() > block_keys_;
      builder_.when(may_skip ? !is_masked_out(item, first, key, score) : boolean(true), [&] {
        emit_scores(item, first, key, score);
        emit_powers(count);
        emit_weighted_values(item, first, count);
      });
    };
    const Axis& all_keys = product_.key;
    if (all_keys.is_static()) {
      for_each_piece(builder_, "piece", all_keys.extent, block_keys_, emit_keys);
    } else {
      builder_.loop("piece", ceil_div(all_keys.extent, block_keys_), [&](const Expr& number) {
        const auto [first, keys] = block_of(builder_, all_keys, number, block_keys_);
        emit_keys(first, keys.extent);
      });
    }

    const Expr mean = attention_.softmax->mean(sums_({position_in(results)}),
                                               state_({query.index() + kTotal * width()}));
    const Contraction& output = attention_.output;
    const Expr sum = variable("sum", kFloat);
    const Expr result = builder_.lower(substitute(output.body, {{output.reduction, sum}}));
    const auto location = builder_.locate(context_.task.outputs()[0], output.output_index);
    emit_nest(context_, {{attention_.feature(), {query.variable, block.axis.extent}},
                         location.buffer,
                         at(location.index, query.index()),
                         substitute(at(result, query.index()), {{sum, mean}})});
  }

  // A mask has an element for each query and key. It is first copied, so that its queries lie
  // together.
  Expr with_masks_staged(const Expr& score, const std::vector<Axis>& axes) {
    Substitution masks;
    for_each_subexpression(score, [&](const Expr& user) {
      if (!depends_on(user, product_.product)) return;
      for (const Expr& part : user.operands()) {
        if (!depends_on(part, product_.product) && !masks.contains(part))
          masks.emplace(part, staged(part, axes));
      }
    });
    return substitute(score, masks);
  }

  Expr staged(const Expr& part, const std::vector<Axis>& axes) {
    const auto moves = [&](const Axis& axis) { return depends_on(part, axis.variable); };
    if (!std::all_of(axes.begin(), axes.end(), moves) || find_all(part, Op::Load).empty())
      return part;
    const Value mask = builder_.private_scratch("mask", part.dtype(), count_points(axes));
    emit_nest(context_, {axes, mask, position_in(axes), part});
    return mask({position_in(axes)});
  }

  // Sums data(row, k) times row k of `columns`, which has an element for each of the item's
  // queries.
  TileSums multiply(int64_t rows, const Expr& depth, const Value& columns,
                    const std::function<Expr(int row, const Expr& k)>& data) {
    const Axis step("step", Dim::of(floor_div(padded(depth), group())));
    const Expr k = step.variable * group();
    TileProduct tile{.depth = {step}, .unroll = unroll_};
    for (int v = 0; v < tile_.vectors; ++v) {
      tile.weights.push_back(columns({k * width() + v * lanes_ * group()}));
    }
    for (int r = 0; r < rows; r += on_matrices_ ? kMatrixRows : 1) tile.data.push_back(data(r, k));
    if (!on_matrices_) return emit_tile_loop(builder_, micro_kernel_, tile);

    const int64_t pitch = (data(1, 0).operand(0) - data(0, 0).operand(0)).as_integer().value();
    const MatrixSums stored{products_, 0, kMatrixRows, tile_.vectors, lanes_};
    emit_matrix_loop(builder_, micro_kernel_, tile, {kMatrixRows, pitch, width() * group()},
                     stored);
    TileSums sums(rows);
    for (int r = 0; r < rows; ++r) {
      for (int v = 0; v < tile_.vectors; ++v) sums[r].push_back(stored.load(0, r, v));
    }
    return sums;
  }

  // Whether a block of keys adds nothing for any query: the mask leaves each power 0 whatever the
  // product is, and no operand is so large, or a NaN, as to show through that.
  Expr is_masked_out(const Item& item, const Expr& first_key, const Axis& key, const Expr& score) {
    constexpr double kLargestOperand = 1e12;
    constexpr double kLargestProduct = 1e30;
    constexpr double kVanishingExponent = -200;
    const Expr result = builder_.local("masked", boolean(true));
    const Value faults = builder_.private_scratch("faults", kFloat, 1);
    const auto require = [&](const std::vector<Axis>& axes, const Expr& condition) {
      builder_.when(result, [&] {
        const Expr fault = select(condition, literal(kFloat, 0), literal(kFloat, 1));
        emit_nest(context_, {{}, faults, 0, reduce(Op::Add, axes, fault)});
        builder_.assign(result, eq(faults({0}), literal(kFloat, 0)));
      });
    };
    const auto vanishes_at = [&](double product) {
      const Expr value = substitute(score, {{product_.product, literal(kFloat, product)}});
      const Expr largest = state_({item.query.index() + kLargest * width()});
      return lt(value - largest, literal(kFloat, kVanishingExponent)) |
             eq(value, literal(kFloat, kMinusInfinity));
    };
    const auto is_modest = [&](const Expr& operand) {
      return lt(unary(Op::Abs, cast(kFloat, operand)), literal(kFloat, kLargestOperand));
    };
    const Expr vanishes = vanishes_at(kLargestProduct) & vanishes_at(-kLargestProduct);
    // The first key alone settles it for most blocks that count.
    require({item.query}, substitute(vanishes, {{key.variable, 0}}));
    require({key, item.query}, vanishes);
    const Axis k("k", padded(depth()));
    const Axis& feature = attention_.feature();
    const Expr row = first_key + key.index();
    require({k, item.query}, is_modest(queries_({position_in({k, item.query})})));
    require({key, k},
            is_modest(keys_({(item.batch_number * keys() + row) * k.bound() + k.index()})));
    require({key, feature},
            is_modest(values_({position_of_value(item.batch_number, row, feature.index())})));
    return result;
  }

  void emit_scores(const Item& item, const Expr& first_key, const Axis& key, const Expr& score) {
    const Expr& count = key.extent;
    for_each_piece(builder_, "piece", count, tile_.rows, [&](const Expr& first, int64_t rows) {
      const int64_t pitch = padded(depth());
      const Expr data =
          builder_.let("data", (item.batch_number * keys() + first_key + first) * pitch);
      const TileSums products = multiply(rows, depth(), queries_, [&](int r, const Expr& k) {
        return keys_({data + r * pitch + k});
      });
      for (int v = 0; v < tile_.vectors; ++v) {
        Expr largest = builder_.let("largest", load(state_, kLargest, v));
        for (int r = 0; r < rows; ++r) {
          const Expr value =
              builder_.let("score", vectorize(substitute(score, {{key.variable, first + r}}),
                                              {item.query.variable, v * lanes_, lanes_},
                                              {{product_.product, products[r][v]}}));
          store(scores_, first + r, v, value);
          // This ignores a NaN, whose power spoils the total anyway.
          largest = builder_.let("largest", select(gt(value, largest), value, largest));
        }
        store(state_, kLargest, v, largest);
      }
    });
  }

  // Turns the scores into their powers, as [key / group][query][group].
  void emit_powers(const Expr& count) {
    std::vector<Expr> shifts;
    std::vector<Expr> totals;
    for (int v = 0; v < tile_.vectors; ++v) {
      // While every key so far is masked out, a later one may still count.
      const Expr largest = builder_.let("largest", load(state_, kLargest, v));
      shifts.push_back(builder_.let("shift", select(eq(largest, literal(kFloat, kMinusInfinity)),
                                                    literal(kFloat, 0, lanes_), largest)));
      store(state_, kCorrection, v, unary(Op::Exp, load(state_, kLargestBefore, v) - shifts[v]));
      store(state_, kLargestBefore, v, largest);
      totals.push_back(builder_.local("total", literal(kFloat, 0, lanes_)));
    }
    // Of the group of keys number `step`, only `present` exist.
    const auto emit_group = [&](const Expr& step, int64_t present) {
      for (int v = 0; v < tile_.vectors; ++v) {
        std::vector<Expr> powers(group(), literal(kFloat, 0, lanes_));
        for (int i = 0; i < present; ++i) {
          powers[i] = builder_.let(
              "power", unary(Op::Exp, load(scores_, step * group() + i, v) - shifts[v]));
          builder_.assign(totals[v], totals[v] + powers[i]);
        }
        builder_.store(powers_, (step * width() + v * lanes_) * group(),
                       interleaved(powers, powers_.dtype()));
      }
    };
    const Expr steps = ceil_div(count, group());
    for_each_piece(builder_, "key", count, group(), [&](const Expr& first, int64_t present) {
      emit_group(floor_div(first, group()), present);
    });
    builder_.loop("zeros", floor_div(padded(count), group()) - steps,
                  [&](const Expr& i) { emit_group(steps + i, 0); });
    for (int v = 0; v < tile_.vectors; ++v) add_corrected(state_, kTotal, v, totals[v]);
  }

  void emit_weighted_values(const Item& item, const Expr& first_key, const Expr& count) {
    for_each_piece(builder_, "piece", features(), tile_.rows, [&](const Expr& first, int64_t rows) {
      const Expr data =
          builder_.let("data", position_of_value(item.batch_number, first_key, first));
      const TileSums sums = multiply(rows, count, powers_, [&](int r, const Expr& key) {
        return values_({data + position_of_value(0, key, r)});
      });
      for (int v = 0; v < tile_.vectors; ++v) {
        for (int r = 0; r < rows; ++r) add_corrected(sums_, first + r, v, sums[r][v]);
      }
    });
  }

  void add_corrected(const Value& buffer, const Expr& row, int vector, const Expr& term) {
    store(buffer, row, vector,
          mul_add(load(buffer, row, vector), load(state_, kCorrection, vector), term));
  }

  TemplateContext& context_;
  KernelBuilder& builder_;
  const Attention& attention_;
  const Scores& product_;
  MicroKernel micro_kernel_;
  int lanes_;
  bool on_matrices_;

  /// Its vectors run along the queries, and its rows along the keys or the features.
  TileShape tile_;
  int64_t block_keys_ = 1;
  int64_t unroll_ = 1;

  Value keys_;
  Value values_;
  /// Each of these has rows of one element per query of the item.
  Value queries_;
  Value scores_;
  Value powers_;
  Value products_;
  Value sums_;
  Value state_;
};

}  // namespace

bool attention_pays(const Attention& attention) {
  constexpr int64_t kFewestQueries = 32;
  constexpr int64_t kFewestKeys = 16;
  return attention.softmax &&
         (attention.query().bound() >= kFewestQueries || !attention.query().is_static()) &&
         attention.key().bound() >= kFewestKeys;
}

bool emit_attention(TemplateContext& context) {
  const auto* attention = std::get_if<Attention>(&context.task.structure);
  if (attention == nullptr) return false;
  constexpr int64_t kMostSingleQueries = 4;
  context.builder.variants(
      gt(attention->query().extent, kMostSingleQueries),
      [&] { AttentionKernel(context, *attention).emit(); },
      [&] { emit_attention_of_few_queries(context, *attention); });
  return true;
}

}  // namespace ingot::cpu
