// Attention in one launch, whose scores never reach global memory. A block takes a few queries.
//
// If all their scores fit in shared memory, any row stages can run on them there. Otherwise the
// stages must be a softmax, and the keys stream by in chunks: each query keeps the largest logit so
// far, and its sums are scaled down whenever that grows.

#include <algorithm>
#include <limits>

#include "codegen/cuda/templates/attention_pattern.h"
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

Expr without_cast(const Expr& expr) { return expr.op() == Op::Cast ? expr.operand(0) : expr; }

ProductTile tile_for(const Gpu& gpu, int64_t queries, const Expr& left, const Expr& right) {
  const bool tensor_cores = uses_tensor_cores(gpu, DType::Float32, without_cast(left).dtype(),
                                              without_cast(right).dtype());
  if (tensor_cores) return {DType::Float32, true, queries, kTileColumns, 32, queries, 16};
  return {DType::Float32, false, queries, kTileColumns, 16, queries / 8, 4};
}

/// Of rows in shared memory, so that each is aligned and starts in another bank.
int64_t pitch_for(int64_t length, DType type = DType::Float32) {
  return round_up(length, 8) + 16 / size_of(type);
}

int64_t pitch_of(const Attention& attention, const Node& stage) {
  return &stage == attention.kept.data()
             ? pitch_for(attention.key_axis().bound(), stage.output().dtype())
             : count_per_row(stage, attention.rows);
}

bool fits(const Attention& attention, const Gpu& gpu, int64_t queries, int64_t chunk) {
  int64_t bytes =
      tile_for(gpu, queries, attention.query, attention.key).shared_bytes() +
      tile_for(gpu, queries, attention.output.data, attention.output.weight).shared_bytes();
  const auto add_rows = [&](int64_t pitch, DType type) {
    bytes += round_up(queries * pitch * size_of(type), 64);
  };
  if (chunk == kAllKeys) {
    for (const Node& stage : attention.kept) {
      add_rows(pitch_of(attention, stage), stage.output().dtype());
    }
  } else {
    for (const int64_t pitch :
         {pitch_for(chunk), pitch_for(attention.output.column.bound()), int64_t{1}, int64_t{1}}) {
      add_rows(pitch, DType::Float32);
    }
  }
  return bytes <= most_shared_bytes(gpu) && most_threads(gpu) >= kThreads;
}

bool can_hold_all_keys(const Attention& attention, const Gpu& gpu) {
  return fits(attention, gpu, kFewestQueries, kAllKeys);
}

bool can_stream(const Attention& attention, const Gpu& gpu) {
  return attention.logit.has_value() && attention.key_axis().bound() > kTileColumns &&
         fits(attention, gpu, kFewestQueries, kTileColumns);
}

std::optional<Attention> match_fitting(const Task& task, const Gpu& gpu) {
  const std::optional<Attention> attention = match_attention(task);
  const bool is_possible =
      attention && (can_hold_all_keys(*attention, gpu) || can_stream(*attention, gpu));
  return is_possible ? attention : std::nullopt;
}

class AttentionKernel {
 public:
  AttentionKernel(TemplateContext& context, const Attention& attention)
      : context_(context),
        builder_(context.builder),
        gpu_(*context.target.gpu),
        attention_(attention),
        keys_(attention.key_axis().bound()) {}

  void emit() {
    choose_block();
    Extents blocks = bounds_of(attention_.batch);
    blocks.push_back(ceil_div(attention_.query_axis().bound(), queries_));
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
        !can_hold_all_keys(attention_, gpu_) ||
        (can_stream(attention_, gpu_) && chooser.choose_flag("stream_keys", false));
    chunk_ = streams ? kTileColumns : kAllKeys;

    const int64_t count = attention_.query_axis().bound();
    int64_t most = kFewestQueries;
    while (most < std::min(count, kMostQueries) && fits(attention_, gpu_, 2 * most, chunk_)) {
      most *= 2;
    }
    const int64_t batch = count_points(attention_.batch);
    const bool has_many = batch * ceil_div(count, 32) >= 2 * gpu_.multiprocessors;
    queries_ = chooser.choose("block_queries", powers_of_two(kFewestQueries, most),
                              std::min<int64_t>(most, has_many ? 32 : kFewestQueries));
    if (!streams) return;
    while (2 * chunk_ < keys_ && chunk_ < kLongestChunk &&
           fits(attention_, gpu_, queries_, 2 * chunk_)) {
      chunk_ *= 2;
    }
    chunk_ = chooser.choose("block_keys", powers_of_two(kTileColumns, chunk_),
                            std::min<int64_t>(chunk_, 128));
  }

  /// The neighbouring threads that share a query's row.
  ThreadGroup row_group() const {
    const int64_t size = kThreads / queries_;
    return {floor_mod(thread_, size), size, lt(first_ + own_row(), attention_.query_axis().bound()),
            thread_, kThreads};
  }
  Expr own_row() const { return floor_div(thread_, kThreads / queries_); }

  /// Fixes the batch axes of the second contraction.
  Substitution output_batch() const {
    Substitution batch;
    for (size_t r = 0; r < batch_.size(); ++r)
      batch.emplace(attention_.batch[r].variable, batch_[r]);
    return batch;
  }

  /// Stores `score`, which has the first contraction inside, for `count` keys from `first_key`.
  /// `score` and `place` are over the axes of the scores.
  void emit_scores(const Expr& score, const KernelBuilder::Location& place, const Expr& first_key,
                   int64_t count) {
    Substitution batch;
    for (size_t r = 0; r < batch_.size(); ++r)
      batch.emplace(attention_.row_axis(r).variable, batch_[r]);
    const auto lowered = [&](const Expr& expr) { return builder_.lower(substitute(expr, batch)); };
    const Expr reduction = reduction_of(attention_.scores());
    const std::vector<Axis> depth = reduction_axes(reduction);
    const Expr result = variable("result", DType::Float32);
    const Expr value = lowered(substitute(score, {{reduction, result}}));
    const Axis& query = attention_.query_axis();
    const Axis& key = attention_.key_axis();
    const ProductTile tile = tile_for(gpu_, queries_, attention_.query, attention_.key);
    builder_.loop("tile", ceil_div(count, kTileColumns), [&](const Expr& number) {
      emit_block_product(
          builder_, tile, thread_, {lowered(without_cast(attention_.query)), {query}, depth},
          {lowered(without_cast(attention_.key)), {key}, depth},
          {first_, first_key + number * kTileColumns, 0, ceil_div(count_points(depth), tile.depth)},
          keys_, [&](const Expr& row, const Expr& column, const Expr& sums) {
            const Substitution at = {{query.variable, row}};
            const Lanes lanes{key.variable, column, sums.lanes()};
            store_lanes(builder_, place.buffer, substitute(place.index, at), lanes,
                        vectorize(substitute(value, at), lanes, {{result, sums}}));
          });
    });
    barrier(builder_);
  }

  /// Sums `weight` times the values, over `count` keys from `first_key`.
  void weigh_values(const Expr& weight, const Expr& first_key, int64_t count,
                    const SumsHandler& finish) {
    const Contraction& output = attention_.output;
    const Expr value = builder_.lower(substitute(attention_.value, output_batch()));
    const ProductTile tile = tile_for(gpu_, queries_, output.data, output.weight);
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
    Epilogue(context_, attention_.output).at(position).store(column, sums);
  }

  void emit_with_all_keys() {
    for (const Node& stage : attention_.kept) {
      keep_rows(builder_, stage, attention_.rows, queries_, pitch_of(attention_, stage),
                [d = attention_.rows.back().at(stage.output()), first = first_](const Indices& at) {
                  return at[d] - first;
                });
    }
    const Compute& scores = attention_.scores();
    emit_scores(scores.body, builder_.locate(attention_.kept[0].output(), indices_of(scores.axes)),
                0, keys_);

    Indices row = batch_;
    row.push_back(
        builder_.let("query", minimum(first_ + own_row(), attention_.query_axis().bound() - 1)));
    for (size_t i = 1; i < attention_.kept.size(); ++i) {
      emit_row(builder_, attention_.kept[i], attention_.rows, row, row_group());
      barrier(builder_);
    }

    weigh_values(builder_.lower(substitute(attention_.weight, output_batch())), 0,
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
      const auto place = [&](const Axis& query, const Axis& key) {
        return (query.variable - first_) * pitch_for(chunk_) + key.variable - first_key;
      };
      emit_scores(attention_.logit,
                  {running.powers, place(attention_.query_axis(), attention_.key_axis())},
                  first_key, chunk_);
      exponentiate(running, first_key);

      // An element of the sums stays with one thread from chunk to chunk.
      weigh_values(running.powers({place(output.rows[0], output.depth[0])}), first_key, chunk_,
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
                         [&] { store_output(query, column, sums / running.totals({row})); },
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
  const Gpu& gpu_;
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

bool is_attention(const Task& task, const Gpu& gpu) { return match_fitting(task, gpu).has_value(); }

bool emit_attention(TemplateContext& context) {
  const std::optional<Attention> attention = match_fitting(context.task, *context.target.gpu);
  if (attention) AttentionKernel(context, *attention).emit();
  return attention.has_value();
}

}  // namespace ingot::cuda
