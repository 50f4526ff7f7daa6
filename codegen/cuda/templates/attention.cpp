// scores = queries x keys, row stages such as a softmax over the keys, and the product of their
// result with the values, in one launch. A block keeps the scores of its queries in shared memory,
// so they never reach global memory.

#include <algorithm>

#include "codegen/cuda/templates/block_product.h"
#include "codegen/cuda/templates/rows.h"
#include "codegen/cuda/templates/templates.h"
#include "codegen/templates/epilogue.h"
#include "graph/analysis/iteration_space.h"
#include "graph/passes/inlining.h"
#include "support/arithmetic.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kThreads = 128;
constexpr int64_t kFewestQueries = 16;

struct Attention {
  /// The scores, then each reduction over them, with all maps inlined.
  std::vector<Node> kept;
  /// The batch dimensions, in the order of `batch`, and last the queries'.
  std::vector<SharedRow> rows;
  int key_dimension = 0;
  /// The factors of a score, over the axes of its node.
  Expr query;
  Expr key;

  /// The second contraction, with the values' feature as its column, and its factors.
  Contraction output;
  std::vector<Axis> batch;
  Expr weight;
  Expr value;

  const Compute& scores() const { return *kept[0].as<Compute>(); }
  const Axis& query_axis() const { return scores().axes[rows.back().at(kept[0].output())]; }
  const Axis& key_axis() const { return scores().axes[key_dimension]; }
  /// Of a row of scores in shared memory.
  int64_t pitch() const {
    return round_up(key_axis().bound(), 8) + 16 / size_of(kept[0].output().dtype());
  }
};

Expr with_maps_inlined(Expr expr, const std::vector<Node>& stages) {
  for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
    if (is_map(*stage)) expr = inline_into(expr, *stage);
  }
  return expr;
}

bool reads_any(const Expr& expr, const std::vector<Node>& stages) {
  return std::any_of(stages.begin(), stages.end(),
                     [&](const Node& stage) { return !loads_of(expr, stage.output()).empty(); });
}

Expr without_cast(const Expr& expr) { return expr.op() == Op::Cast ? expr.operand(0) : expr; }

bool find_output_factors(const std::vector<Node>& stages, Attention& attention) {
  const Contraction& output = attention.output;
  attention.weight = with_maps_inlined(output.data, stages);
  attention.value = with_maps_inlined(output.weight, stages);
  if (!reads_any(attention.weight, attention.kept)) std::swap(attention.weight, attention.value);
  const Expr epilogue =
      substitute(output.body, {{output.reduction, literal(output.reduction.dtype(), 1)}});
  return output.depth.size() == 1 && !reads_any(attention.value, attention.kept) &&
         !reads_any(with_maps_inlined(epilogue, stages), attention.kept);
}

// Sorts the output's axes into batch, query and feature, and finds the rows that they stand for.
bool find_roles(Attention& attention) {
  Contraction& output = attention.output;
  std::vector<Axis> axes = output.batch;
  axes.insert(axes.end(), output.rows.begin(), output.rows.end());
  axes.push_back(output.column);
  std::vector<Axis> queries;
  std::vector<Axis> features;
  for (const Axis& axis : axes) {
    (!depends_on(attention.weight, axis.variable) ? features
     : depends_on(attention.value, axis.variable) ? attention.batch
                                                  : queries)
        .push_back(axis);
  }
  if (queries.size() != 1 || features.size() != 1) return false;
  output.rows = queries;
  output.column = features[0];

  axes = attention.batch;
  axes.insert(axes.end(), {queries[0], output.depth[0]});
  const Value weights("weights", attention.weight.dtype(), static_shape(bounds_of(axes)));
  std::vector<Node> stages = attention.kept;
  stages.push_back({Compute{axes, attention.weight}, {weights}, {}});
  attention.rows = find_shared_rows(stages);
  const size_t wanted = axes.size() - 1;
  if (attention.rows.size() != wanted || attention.rows.back().at(weights) != std::ssize(axes) - 2)
    return false;

  // What is left of the scores must be one dimension.
  const Value& scores = attention.kept[0].output();
  Extents rest = scores.extents();
  for (const SharedRow& row : attention.rows) rest[row.at(scores)] = 1;
  attention.key_dimension =
      static_cast<int>(std::max_element(rest.begin(), rest.end()) - rest.begin());
  return rest[attention.key_dimension] > 1 && rest[attention.key_dimension] == product(rest);
}

bool find_score_factors(Attention& attention) {
  const Expr reduction = reduction_of(attention.scores());
  const Expr& term = reduction.operand(0);
  if (reduction.combiner() != Op::Add || reduction.dtype() != DType::Float32 ||
      term.op() != Op::Mul || !are_static(reduction_axes(reduction))) {
    return false;
  }
  attention.query = term.operand(0);
  attention.key = term.operand(1);
  if (depends_on(attention.query, attention.key_axis().variable))
    std::swap(attention.query, attention.key);
  return !depends_on(attention.query, attention.key_axis().variable) &&
         !depends_on(attention.key, attention.query_axis().variable);
}

ProductTile tile_for(const Gpu& gpu, int64_t queries, const Expr& left, const Expr& right) {
  const bool tensor_cores = uses_tensor_cores(gpu, DType::Float32, without_cast(left).dtype(),
                                              without_cast(right).dtype());
  if (tensor_cores) return {DType::Float32, true, queries, 64, 32, queries, 16};
  return {DType::Float32, false, queries, 64, 16, queries / 8, 4};
}

int64_t shared_bytes(const Attention& attention, const Gpu& gpu, int64_t queries) {
  int64_t bytes =
      tile_for(gpu, queries, attention.query, attention.key).shared_bytes() +
      tile_for(gpu, queries, attention.output.data, attention.output.weight).shared_bytes();
  for (const Node& stage : attention.kept) {
    const int64_t count =
        &stage == attention.kept.data() ? attention.pitch() : count_per_row(stage, attention.rows);
    bytes += round_up(queries * count * size_of(stage.output().dtype()), 64);
  }
  return bytes;
}

std::optional<Attention> match_attention(const Task& task, const Gpu& gpu) {
  const std::vector<Node>& stages = task.stages;
  const auto is_static_compute = [](const Node& stage) {
    return stage.as<Compute>() != nullptr && stage.output().is_static();
  };
  if (!std::all_of(stages.begin(), stages.end(), is_static_compute) || has_only_prologues(task) ||
      most_threads(gpu) < kThreads) {
    return std::nullopt;
  }
  const auto output = match_contraction(*stages.back().as<Compute>());
  if (!output || output->reduction.dtype() != DType::Float32) return std::nullopt;

  Attention attention{.output = *output};
  for (auto stage = stages.begin(); stage + 1 != stages.end(); ++stage) {
    if (is_map(*stage)) continue;
    const Compute& compute = *stage->as<Compute>();
    attention.kept.push_back(
        {Compute{compute.axes, with_maps_inlined(compute.body, stages)}, stage->outputs, {}});
  }
  const bool fits = find_output_factors(stages, attention) && find_roles(attention) &&
                    find_score_factors(attention) &&
                    shared_bytes(attention, gpu, kFewestQueries) <= most_shared_bytes(gpu);
  return fits ? std::optional(attention) : std::nullopt;
}

class AttentionKernel {
 public:
  AttentionKernel(TemplateContext& context, const Attention& attention)
      : context_(context),
        builder_(context.builder),
        gpu_(*context.target.gpu),
        attention_(attention) {}

  void emit() {
    const int64_t count = attention_.query_axis().bound();
    int64_t most = kFewestQueries;
    while (most < std::min<int64_t>(count, 64) &&
           shared_bytes(attention_, gpu_, 2 * most) <= most_shared_bytes(gpu_)) {
      most *= 2;
    }
    const int64_t batch = count_points(attention_.batch);
    const bool has_many = batch * ceil_div(count, 32) >= 2 * gpu_.multiprocessors;
    queries_ = context_.chooser.choose("block_queries", powers_of_two(kFewestQueries, most),
                                       std::min<int64_t>(most, has_many ? 32 : kFewestQueries));
    Extents blocks = bounds_of(attention_.batch);
    blocks.push_back(ceil_div(count, queries_));
    builder_.parallel(blocks, kThreads, [&](const Indices& block, const Expr& thread) {
      batch_ = {block.begin(), block.end() - 1};
      first_ = block.back() * queries_;
      thread_ = thread;
      give_storage();
      emit_scores();
      emit_row_stages();
      emit_output();
    });
  }

 private:
  void give_storage() {
    for (const Node& stage : attention_.kept) {
      const bool is_scores = &stage == attention_.kept.data();
      keep_rows(builder_, stage, attention_.rows, queries_,
                is_scores ? attention_.pitch() : count_per_row(stage, attention_.rows),
                [d = attention_.rows.back().at(stage.output()), first = first_](const Indices& at) {
                  return at[d] - first;
                });
    }
  }

  // The block's rows of a product, one tile of columns after another.
  void multiply(const ProductTile& tile, const Operand& left, const Operand& right,
                const SumsHandler& finish) {
    const int64_t columns = count_points(right.across);
    builder_.loop("tile", ceil_div(columns, tile.columns), [&](const Expr& number) {
      emit_block_product(
          builder_, tile, thread_, left, right,
          {first_, number * tile.columns, 0, ceil_div(count_points(left.depth), tile.depth)},
          columns, finish);
    });
  }

  void emit_scores() {
    const Compute& scores = attention_.scores();
    const Value& stored = attention_.kept[0].output();
    Substitution batch;
    for (size_t r = 0; r < batch_.size(); ++r) {
      batch.emplace(scores.axes[attention_.rows[r].at(stored)].variable, batch_[r]);
    }
    const auto lowered = [&](const Expr& expr) { return builder_.lower(substitute(expr, batch)); };
    const Expr reduction = reduction_of(scores);
    const Expr result = variable("result", DType::Float32);
    const Expr score = lowered(substitute(scores.body, {{reduction, result}}));
    const KernelBuilder::Location place = builder_.locate(stored, indices_of(scores.axes));
    const Axis& query = attention_.query_axis();
    const Axis& key = attention_.key_axis();
    multiply(tile_for(gpu_, queries_, attention_.query, attention_.key),
             {lowered(without_cast(attention_.query)), {query}, reduction_axes(reduction)},
             {lowered(without_cast(attention_.key)), {key}, reduction_axes(reduction)},
             [&](const Expr& row, const Expr& column, const Expr& sums) {
               const Substitution at = {{query.variable, row}};
               const Lanes lanes{key.variable, column, sums.lanes()};
               store_lanes(builder_, place.buffer, substitute(place.index, at), lanes,
                           vectorize(substitute(score, at), lanes, {{result, sums}}));
             });
    barrier(builder_);
  }

  void emit_row_stages() {
    const int64_t size = kThreads / queries_;
    const int64_t count = attention_.query_axis().bound();
    const Expr query = first_ + floor_div(thread_, size);
    Indices row = batch_;
    row.push_back(builder_.let("query", minimum(query, count - 1)));
    for (size_t i = 1; i < attention_.kept.size(); ++i) {
      emit_row(builder_, attention_.kept[i], attention_.rows, row,
               {floor_mod(thread_, size), size, lt(query, count), thread_, kThreads});
      barrier(builder_);
    }
  }

  void emit_output() {
    const Contraction& output = attention_.output;
    Substitution batch;
    for (size_t r = 0; r < batch_.size(); ++r)
      batch.emplace(attention_.batch[r].variable, batch_[r]);
    const Epilogue epilogue = Epilogue(context_, output).at(batch);
    multiply(tile_for(gpu_, queries_, output.data, output.weight),
             {builder_.lower(substitute(attention_.weight, batch)), output.rows, output.depth},
             {builder_.lower(substitute(attention_.value, batch)), {output.column}, output.depth},
             [&](const Expr& row, const Expr& column, const Expr& sums) {
               epilogue.at({{output.rows[0].variable, row}}).store(column, sums);
             });
  }

  TemplateContext& context_;
  KernelBuilder& builder_;
  const Gpu& gpu_;
  const Attention& attention_;
  /// The block's: how many queries, the first of them, and its place in the batch.
  int64_t queries_ = 0;
  Expr first_;
  Indices batch_;
  Expr thread_;
};

}  // namespace

bool is_attention(const Task& task, const Gpu& gpu) {
  return match_attention(task, gpu).has_value();
}

bool emit_attention(TemplateContext& context) {
  const std::optional<Attention> attention = match_attention(context.task, *context.target.gpu);
  if (attention) AttentionKernel(context, *attention).emit();
  return attention.has_value();
}

}  // namespace ingot::cuda
