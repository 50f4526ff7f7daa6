// Attention in one launch, whose scores never reach global memory. A block takes a few queries.
//
// If all their scores fit in shared memory, any row stages can run on them there. Otherwise the
// stages must be a softmax, and the keys stream by in chunks: each query keeps the largest logit so
// far, and its sums are scaled down whenever that grows.

#include <algorithm>
#include <limits>

#include "codegen/cuda/templates/block_product.h"
#include "codegen/cuda/templates/rows.h"
#include "codegen/cuda/templates/templates.h"
#include "codegen/schedule/epilogue.h"
#include "graph/analysis/iteration_space.h"
#include "support/arithmetic.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kThreads = 128;
constexpr int64_t kFewestQueries = 16;
constexpr int64_t kMostQueries = 64;
constexpr int64_t kTileColumns = 64;
constexpr int64_t kLongestChunk = 256;
/// In place of a chunk's length: all scores stay in shared memory.
constexpr int64_t kAllKeys = 0;

ProductTile tile_for(const Target& target, int64_t queries, const Expr& left, const Expr& right) {
  const bool tensor_cores = uses_tensor_cores(target, DType::Float32, without_cast(left).dtype(),
                                              without_cast(right).dtype());
  if (tensor_cores) return {DType::Float32, true, queries, kTileColumns, 32, queries, 16};
  return {DType::Float32, false, queries, kTileColumns, 16, queries / 8, 4};
}

/// Of rows in shared memory, so that each is aligned and starts in another bank.
int64_t pitch_for(int64_t length, DType type = DType::Float32) {
  return round_up(length, 8) + 16 / size_of(type);
}

int64_t pitch_of(const RowStages& stages, const Node& stage) {
  return &stage == stages.kept.data() ? pitch_for(stages.scores.key.bound(), stage.output().dtype())
                                      : count_per_row(stage, stages.rows);
}

const Scores& scores_for(const Attention& attention, int64_t chunk) {
  return chunk == kAllKeys ? attention.row_stages->scores : attention.softmax->scores;
}

bool fits(const Attention& attention, const Target& target, int64_t queries, int64_t chunk) {
  const Scores& scores = scores_for(attention, chunk);
  int64_t bytes =
      tile_for(target, queries, scores.query_factor, scores.key_factor).shared_bytes() +
      tile_for(target, queries, attention.output.data, attention.output.weight).shared_bytes();
  const auto add_rows = [&](int64_t pitch, DType type) {
    bytes += round_up(queries * pitch * size_of(type), 64);
  };
  if (chunk == kAllKeys) {
    for (const Node& stage : attention.row_stages->kept) {
      add_rows(pitch_of(*attention.row_stages, stage), stage.output().dtype());
    }
  } else {
    for (const int64_t pitch :
         {pitch_for(chunk), pitch_for(attention.feature().bound()), int64_t{1}, int64_t{1}}) {
      add_rows(pitch, DType::Float32);
    }
  }
  return bytes <= most_shared_bytes(*target.gpu) && most_threads(*target.gpu) >= kThreads;
}

bool can_hold_all_keys(const Attention& attention, const Target& target) {
  return attention.row_stages && fits(attention, target, kFewestQueries, kAllKeys);
}

bool can_stream(const Attention& attention, const Target& target) {
  return attention.softmax && attention.key().bound() > kTileColumns &&
         fits(attention, target, kFewestQueries, kTileColumns);
}

class AttentionKernel {
 public:
  AttentionKernel(TemplateContext& context, const Attention& attention)
      : context_(context),
        builder_(context.builder),
        target_(context.target),
        attention_(attention),
        keys_(attention.key().bound()) {}

  void emit() {
    choose_block();
    Extents blocks = bounds_of(attention_.output.batch);
    blocks.push_back(ceil_div(attention_.query().bound(), queries_));
    builder_.parallel(blocks, kThreads, [&](const Indices& block, const Expr& thread) {
      batch_ = {block.begin(), block.end() - 1};
      first_ = block.back() * queries_;
      thread_ = thread;
      if (chunk_ == kAllKeys) {
        emit_with_all_keys();
      } else {
        emit_streaming();
      }
    });
  }

 private:
  void choose_block() {
    Chooser& chooser = context_.chooser;
    const bool streams =
        !can_hold_all_keys(attention_, target_) ||
        (can_stream(attention_, target_) && chooser.choose_flag("stream_keys", false));
    chunk_ = streams ? kTileColumns : kAllKeys;

    const int64_t count = attention_.query().bound();
    int64_t most = kFewestQueries;
    while (most < std::min(count, kMostQueries) && fits(attention_, target_, 2 * most, chunk_)) {
      most *= 2;
    }
    const int64_t batch = count_points(attention_.output.batch);
    const bool has_many = batch * ceil_div(count, 32) >= 2 * target_.gpu->multiprocessors;
    queries_ = chooser.choose("block_queries", powers_of_two(kFewestQueries, most),
                              std::min<int64_t>(most, has_many ? 32 : kFewestQueries));
    if (!streams) return;
    while (2 * chunk_ < keys_ && chunk_ < kLongestChunk &&
           fits(attention_, target_, queries_, 2 * chunk_)) {
      chunk_ *= 2;
    }
    chunk_ = chooser.choose("block_keys", powers_of_two(kTileColumns, chunk_),
                            std::min<int64_t>(chunk_, 128));
  }

  /// The neighbouring threads that share a query's row.
  ThreadGroup row_group() const {
    const int64_t size = kThreads / queries_;
    return {floor_mod(thread_, size), size, lt(first_ + own_row(), attention_.query().bound()),
            thread_, kThreads};
  }
  Expr own_row() const { return floor_div(thread_, kThreads / queries_); }

  /// Fixes the batch axes of the second contraction.
  Substitution output_batch() const { return fix_axes(attention_.output.batch, batch_); }

  /// Stores the scores of `count` keys from `first_key` at `place`, which is over their axes.
  void emit_scores(const KernelBuilder::Location& place, const Expr& first_key, int64_t count) {
    const Scores& scores = scores_for(attention_, chunk_);
    const Substitution batch = fix_axes(scores.batch, batch_);
    const auto lowered = [&](const Expr& expr) { return builder_.lower(substitute(expr, batch)); };
    const Expr value = lowered(scores.score);
    const ProductTile tile = tile_for(target_, queries_, scores.query_factor, scores.key_factor);
    const int64_t steps = ceil_div(count_points(scores.depth), tile.depth);
    builder_.loop("tile", ceil_div(count, kTileColumns), [&](const Expr& number) {
      emit_block_product(builder_, tile, thread_,
                         {lowered(without_cast(scores.query_factor)), {scores.query}, scores.depth},
                         {lowered(without_cast(scores.key_factor)), {scores.key}, scores.depth},
                         {first_, first_key + number * kTileColumns, 0, steps}, scores.key.bound(),
                         [&](const Expr& row, const Expr& column, const Expr& sums) {
                           const Substitution at = {{scores.query.variable, row}};
                           const Lanes lanes{scores.key.variable, column, sums.lanes()};
                           store_lanes(
                               builder_, place.buffer, substitute(place.index, at), lanes,
                               vectorize(substitute(value, at), lanes, {{scores.product, sums}}));
                         });
    });
    barrier(builder_);
  }

  /// Sums `weight` times the values, over `count` keys from `first_key`.
  void weigh_values(const Expr& weight, const Expr& first_key, int64_t count,
                    const SumsHandler& finish) {
    const Contraction& output = attention_.output;
    const Expr value = builder_.lower(substitute(attention_.value, output_batch()));
    const ProductTile tile = tile_for(target_, queries_, output.data, output.weight);
    const int64_t features = output.column.bound();
    builder_.loop("tile", ceil_div(features, kTileColumns), [&](const Expr& number) {
      emit_block_product(builder_, tile, thread_, {weight, output.rows, output.depth},
                         {value, {output.column}, output.depth},
                         {first_, number * kTileColumns, first_key, ceil_div(count, tile.depth)},
                         features, finish);
    });
  }

  void store_output(const Expr& row, const Expr& column, const Expr& sums) const {
    Substitution position = output_batch();
    position.emplace(attention_.output.rows[0].variable, row);
    Epilogue(builder_, attention_.output, context_.task.outputs()[0])
        .at(position)
        .store(column, sums);
  }

  void emit_with_all_keys() {
    const RowStages& stages = *attention_.row_stages;
    for (const Node& stage : stages.kept) {
      keep_rows(builder_, stage, stages.rows, queries_, pitch_of(stages, stage),
                [d = stages.rows.back().at(stage.output()), first = first_](const Indices& at) {
                  return at[d] - first;
                });
    }
    const Node& scores = stages.kept[0];
    emit_scores(builder_.locate(scores.output(), indices_of(scores.as<Compute>()->axes)), 0,
                stages.scores.key.bound());
    Indices row = batch_;
    row.push_back(
        builder_.let("query", minimum(first_ + own_row(), attention_.query().bound() - 1)));
    for (size_t i = 1; i < stages.kept.size(); ++i) {
      emit_row(builder_, stages.kept[i], stages.rows, row, row_group());
      barrier(builder_);
    }

    weigh_values(builder_.lower(substitute(stages.weight, output_batch())), 0,
                 attention_.output.depth[0].bound(),
                 [&](const Expr& query, const Expr& column, const Expr& sums) {
                   store_output(query, column, sums);
                 });
  }

  /// The state of an online softmax.
  struct Running {
    /// In shared memory, by query: the chunk's logits and then their powers; the factor that
    /// shrinks what earlier chunks gave; the total of all powers; and the weighted values.
    Value powers;
    Value shrinks;
    Value totals;
    Value sums;
    /// In the registers of each row's group.
    Expr largest;
    Expr total;
  };

  static Expr lowest() { return literal(DType::Float32, -std::numeric_limits<double>::infinity()); }

  void emit_streaming() {
    const Contraction& output = attention_.output;
    const int64_t sums_pitch = pitch_for(output.column.bound());
    const auto rows_of = [&](const std::string& name, int64_t pitch) {
      return builder_.private_scratch(name, DType::Float32, queries_ * pitch);
    };
    const Running running{rows_of("powers", pitch_for(chunk_)),
                          rows_of("shrinks", 1),
                          rows_of("totals", 1),
                          rows_of("weighted", sums_pitch),
                          builder_.local("largest", lowest()),
                          builder_.local("total", literal(DType::Float32, 0))};

    const int64_t chunks = ceil_div(keys_, chunk_);
    builder_.loop("chunk", chunks, [&](const Expr& chunk) {
      const Expr first_key = chunk * chunk_;
      const Expr place = (attention_.query().variable - first_) * pitch_for(chunk_) +
                         attention_.key().variable - first_key;
      emit_scores({running.powers, place}, first_key, chunk_);
      exponentiate(running, first_key);

      // An element of the sums stays with one thread from chunk to chunk.
      weigh_values(running.powers({place}), first_key, chunk_,
                   [&](const Expr& query, const Expr& column, const Expr& new_sums) {
                     const Expr row = query - first_;
                     const Expr index = row * sums_pitch + column;
                     const Expr sums = builder_.local("weighted", new_sums);
                     builder_.when(gt(chunk, 0), [&] {
                       const Expr earlier = load_lanes(running.sums, index, sums.lanes());
                       builder_.assign(sums, mul_add(running.shrinks({row}), earlier, sums));
                     });
                     builder_.when(
                         eq(chunk, chunks - 1),
                         [&] {
                           store_output(query, column,
                                        attention_.softmax->mean(sums, running.totals({row})));
                         },
                         [&] { builder_.store(running.sums, index, sums); });
                   });
    });
  }

  // Turns the chunk's logits into powers, below the largest logit so far.
  void exponentiate(const Running& running, const Expr& first_key) {
    const ThreadGroup group = row_group();
    const int lanes = vector_lanes(DType::Float32, keys_);
    const auto for_own_logits = [&](const std::function<void(const Expr&, const Expr&)>& visit) {
      builder_.loop("step", chunk_ / (group.size * lanes), [&](const Expr& step) {
        const Expr key = (step * group.size + group.member) * lanes;
        const Expr index = own_row() * pitch_for(chunk_) + key;
        builder_.when(group.is_busy & lt(first_key + key, keys_),
                      [&] { visit(index, load_lanes(running.powers, index, lanes)); });
      });
    };

    const Expr previous = builder_.local("previous", running.largest);
    for_own_logits([&](const Expr&, const Expr& logits) {
      builder_.assign(running.largest, maximum(running.largest, horizontal(Op::Max, logits)));
    });
    combine_totals(builder_, Op::Max, running.largest, group, group.size);
    // While a mask has hidden every key, the powers must be 0 and not exp(-inf + inf).
    const Expr shift = builder_.let("shift", select(eq(running.largest, lowest()),
                                                    literal(DType::Float32, 0), running.largest));

    const Expr added = builder_.local("added", literal(DType::Float32, 0));
    for_own_logits([&](const Expr& index, const Expr& logits) {
      const Expr powers = builder_.let("powers", unary(Op::Exp, logits - shift));
      builder_.store(running.powers, index, powers);
      builder_.assign(added, added + horizontal(Op::Add, powers));
    });
    combine_totals(builder_, Op::Add, added, group, group.size);

    const Expr shrink = builder_.let("shrink", unary(Op::Exp, previous - shift));
    builder_.assign(running.total, mul_add(running.total, shrink, added));
    builder_.when(eq(group.member, 0), [&] {
      builder_.store(running.shrinks, own_row(), shrink);
      builder_.store(running.totals, own_row(), running.total);
    });
    barrier(builder_);
  }

  TemplateContext& context_;
  KernelBuilder& builder_;
  const Target& target_;
  const Attention& attention_;
  int64_t keys_;
  int64_t chunk_ = kAllKeys;
  /// The block's: how many queries, the first of them, and its place in the batch.
  int64_t queries_ = 0;
  Expr first_;
  Indices batch_;
  Expr thread_;
};

}  // namespace

bool attention_fits(const Attention& attention, const Target& target) {
  // Constant values are a layer's weights, which a contraction of its own reads packed.
  return !attention.output.weight.source().is_constant() &&
         (can_hold_all_keys(attention, target) || can_stream(attention, target));
}

bool emit_attention(TemplateContext& context) {
  const auto* attention = std::get_if<Attention>(&context.task.structure);
  if (attention != nullptr) AttentionKernel(context, *attention).emit();
  return attention != nullptr;
}

}  // namespace ingot::cuda
