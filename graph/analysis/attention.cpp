#include "graph/analysis/attention.h"

#include <algorithm>

#include "graph/analysis/inlining.h"
#include "graph/analysis/iteration_space.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

constexpr DType kFloat = DType::Float32;
constexpr int64_t kFewestQueries = 32;
constexpr int64_t kFewestKeys = 16;

bool has_reduction(const Expr& expr) { return !find_all(expr, Op::Reduce).empty(); }

class Matcher {
 public:
  Matcher(const std::vector<Node>& stages, Contraction output)
      : stages_(stages), output_(std::move(output)), key_(output_.depth[0]) {}

  std::optional<SoftmaxAttention> match(const Expr& weight, const Expr& values) const {
    const Expr score = inlined(argument_of_softmax(with_maps_inlined(weight, stages_)));
    const std::vector<Expr> sums = find_all(score, Op::Reduce);
    const std::vector<Expr> guards = find_all(score, Op::Guard);
    // Behind a guard, the products may not exist for every key.
    if (sums.size() != 1 || score.dtype() != kFloat ||
        std::any_of(guards.begin(), guards.end(), has_reduction)) {
      return std::nullopt;
    }
    const std::optional<ScoreFactors> factors = match_score(sums[0], key_);
    const Expr value = cast(kFloat, inlined(values));
    const Expr mean = variable("mean", kFloat);
    const Expr result = inlined(substitute(output_.body, {{output_.reduction, mean}}));
    if (!factors || has_reduction(value) || has_reduction(result)) return std::nullopt;

    std::vector<Axis> batch = output_axes_of(output_);
    const auto feature = take_longest(batch, {weight});
    const auto query = take_longest(batch, {factors->key, value});
    if (!feature || !query || query->bound() < kFewestQueries) return std::nullopt;

    const Expr product = variable("product", kFloat);
    return SoftmaxAttention{.batch = batch,
                            .query = *query,
                            .key = key_,
                            .feature = *feature,
                            .depth = reduction_axes(sums[0]),
                            .query_factor = factors->query,
                            .key_factor = factors->key,
                            .product = product,
                            .score = substitute(score, {{sums[0], product}}),
                            .value = value,
                            .output_index = output_.output_index,
                            .mean = mean,
                            .result = result};
  }

 private:
  Expr inlined(Expr expr) const {
    for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
      expr = inline_into(expr, *stage);
    }
    return expr;
  }

  // The x of exp(x - max x) / sum exp(x - max x), or a constant if `weight` is something else.
  Expr argument_of_softmax(const Expr& weight) const {
    if (weight.op() != Op::Div || weight.operand(0).op() != Op::Exp) return 0;
    const Expr& power = weight.operand(0);
    const Expr& difference = power.operand(0);
    const bool is_softmax = difference.op() == Op::Sub &&
                            combines_keys(difference.operand(1), Op::Max, difference.operand(0)) &&
                            combines_keys(weight.operand(1), Op::Add, power);
    return is_softmax ? difference.operand(0) : 0;
  }

  // Whether `load` reads a stage that combines `term` over all the keys.
  bool combines_keys(const Expr& load, Op combiner, const Expr& term) const {
    const auto stage = std::find_if(stages_.begin(), stages_.end(), [&](const Node& node) {
      return load.op() == Op::Load && node.output() == load.source();
    });
    if (stage == stages_.end() || depends_on(load, key_.variable)) return false;
    const Expr definition = inline_into(load, *stage);
    if (definition.op() != Op::Reduce || definition.combiner() != combiner) return false;
    const std::vector<Axis> axes = reduction_axes(definition);
    return axes.size() == 1 && axes[0].extent == key_.extent &&
           with_maps_inlined(substitute(definition.operand(0), axes, {key_.variable}), stages_) ==
               term;
  }

  // Removes the longest of the axes that none of `fixed` moves along.
  static std::optional<Axis> take_longest(std::vector<Axis>& axes, const std::vector<Expr>& fixed) {
    std::optional<Axis> longest;
    for (const Axis& axis : axes) {
      const auto moves = [&](const Expr& expr) { return depends_on(expr, axis.variable); };
      if (std::any_of(fixed.begin(), fixed.end(), moves)) continue;
      if (!longest || axis.bound() >= longest->bound()) longest = axis;
    }
    std::erase_if(axes, [&](const Axis& a) { return longest && a.variable == longest->variable; });
    return longest;
  }

  const std::vector<Node>& stages_;
  Contraction output_;
  Axis key_;
};

}  // namespace

std::optional<Contraction> match_weighted_sum(const std::vector<Node>& stages) {
  const auto is_static_compute = [](const Node& stage) {
    return stage.as<Compute>() != nullptr && stage.output().is_static();
  };
  if (!std::all_of(stages.begin(), stages.end(), is_static_compute)) return std::nullopt;
  auto sum = match_contraction(*stages.back().as<Compute>());
  if (!sum || sum->reduction.dtype() != kFloat || sum->depth.size() != 1) return std::nullopt;
  return sum;
}

std::vector<Axis> output_axes_of(const Contraction& contraction) {
  std::vector<Axis> axes = contraction.batch;
  axes.insert(axes.end(), contraction.rows.begin(), contraction.rows.end());
  axes.push_back(contraction.column);
  return axes;
}

Expr with_maps_inlined(Expr expr, const std::vector<Node>& stages) {
  for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
    if (is_map(*stage)) expr = inline_into(expr, *stage);
  }
  return expr;
}

std::optional<ScoreFactors> match_score(const Expr& reduction, const Axis& key) {
  const Expr& term = reduction.operand(0);
  if (reduction.combiner() != Op::Add || reduction.dtype() != kFloat || term.op() != Op::Mul ||
      !are_static(reduction_axes(reduction))) {
    return std::nullopt;
  }
  for (const size_t side : {0, 1}) {
    if (!depends_on(term.operand(side), key.variable)) {
      return ScoreFactors{term.operand(side), term.operand(1 - side)};
    }
  }
  return std::nullopt;
}

std::optional<SoftmaxAttention> match_softmax_attention(const std::vector<Node>& stages) {
  // Two products, a maximum and a sum.
  constexpr size_t kFewestStages = 4;
  if (stages.size() < kFewestStages) return std::nullopt;
  const std::optional<Contraction> output = match_weighted_sum(stages);
  if (!output || output->depth[0].bound() < kFewestKeys) return std::nullopt;
  const Matcher matcher(stages, *output);
  const auto attention = matcher.match(output->data, output->weight);
  return attention ? attention : matcher.match(output->weight, output->data);
}

}  // namespace ingot
