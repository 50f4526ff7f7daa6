#include "graph/analysis/attention.h"

#include <algorithm>
#include <limits>

#include "graph/analysis/inlining.h"
#include "graph/analysis/iteration_space.h"
#include "graph/ir/traverse.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

constexpr DType kFloat = DType::Float32;

bool has_reduction(const Expr& expr) { return !find_all(expr, Op::Reduce).empty(); }

bool is_literal(const Expr& expr, double value) {
  return expr.op() == Op::Const && expr.constant().as_float() == value;
}

Expr without_rounding(Expr expr) {
  const auto is_narrow = [](const Expr& e) { return accumulator_type(e.dtype()) == kFloat; };
  while (expr.op() == Op::Cast && is_narrow(expr) && is_narrow(expr.operand(0))) {
    expr = Expr(expr.operand(0));
  }
  return expr;
}

// Removes the longest of the axes that none of `fixed` moves along.
std::optional<Axis> take_longest(std::vector<Axis>& axes, const std::vector<Expr>& fixed) {
  std::optional<Axis> longest;
  for (const Axis& axis : axes) {
    const auto moves = [&](const Expr& expr) { return depends_on(expr, axis.variable); };
    if (std::any_of(fixed.begin(), fixed.end(), moves)) continue;
    if (!longest || axis.bound() >= longest->bound()) longest = axis;
  }
  std::erase_if(axes, [&](const Axis& a) { return longest && a.variable == longest->variable; });
  return longest;
}

// Takes `score` apart, if it holds one float32 sum of products, of which one factor does not move
// along `key`. The batch and the query are left to the caller.
std::optional<Scores> match_scores(const Expr& score, const Axis& key) {
  const std::vector<Expr> sums = find_all(score, Op::Reduce);
  const std::vector<Expr> guards = find_all(score, Op::Guard);
  // Behind a guard, the products may not exist for every key.
  if (sums.size() != 1 || std::ranges::any_of(guards, has_reduction)) return std::nullopt;
  const Expr& term = sums[0].operand(0);
  if (sums[0].combiner() != Op::Add || term.dtype() != kFloat || term.op() != Op::Mul ||
      !are_static(reduction_axes(sums[0]))) {
    return std::nullopt;
  }
  const size_t query_side = depends_on(term.operand(0), key.variable) ? 1 : 0;
  if (depends_on(term.operand(query_side), key.variable)) return std::nullopt;
  const Expr product = variable("product", kFloat);
  return Scores{.query = key,
                .key = key,
                .depth = reduction_axes(sums[0]),
                .query_factor = term.operand(query_side),
                .key_factor = term.operand(1 - query_side),
                .product = product,
                .score = substitute(score, {{sums[0], product}})};
}

class Matcher {
 public:
  Matcher(const std::vector<Node>& stages, const Contraction& output)
      : stages_(stages), output_(output), key_(output.depth[0]) {}

  std::optional<Attention> match() const {
    Expr weight = with_maps_inlined(output_.data);
    Expr value = with_maps_inlined(output_.weight);
    if (!reads_reduction(weight)) std::swap(weight, value);
    const Expr epilogue = substitute(output_.body, {{output_.reduction, variable("sum", kFloat)}});
    if (!reads_reduction(weight) || reads_reduction(value) ||
        reads_reduction(with_maps_inlined(epilogue))) {
      return std::nullopt;
    }

    Attention attention{output_, value, match_softmax(weight)};
    std::vector<Axis> batch = output_.batch;
    batch.insert(batch.end(), output_.rows.begin(), output_.rows.end());
    batch.push_back(output_.column);
    const auto feature = take_longest(batch, {weight});
    const auto query = take_longest(
        batch, {value, attention.softmax ? attention.softmax->scores.key_factor : value});
    if (!feature || !query || !feature->is_static()) return std::nullopt;
    attention.output.batch = batch;
    attention.output.rows = {*query};
    attention.output.column = *feature;
    if (attention.softmax) {
      attention.softmax->scores.batch = batch;
      attention.softmax->scores.query = *query;
    }
    attention.row_stages = match_row_stages(weight, attention.output);
    if (!attention.softmax && !attention.row_stages) return std::nullopt;
    return attention;
  }

 private:
  Expr with_stages_inlined(Expr expr, bool maps_only) const {
    for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
      if (!maps_only || is_map(*stage)) expr = inline_into(expr, *stage);
    }
    return expr;
  }
  Expr with_maps_inlined(const Expr& expr) const { return with_stages_inlined(expr, true); }

  bool reads_reduction(const Expr& expr) const {
    return std::ranges::any_of(stages_, [&](const Node& stage) {
      return !is_map(stage) && !loads_of(expr, stage.output()).empty();
    });
  }

  // Whether `expr` reads a stage that combines `term` over all the keys.
  bool combines_keys(const Expr& expr, Op combiner, const Expr& term) const {
    const Expr load = without_rounding(expr);
    const auto stage = std::ranges::find_if(stages_, [&](const Node& node) {
      return load.op() == Op::Load && node.output() == load.source();
    });
    if (stage == stages_.end() || depends_on(load, key_.variable)) return false;
    const Expr definition = without_rounding(inline_into(load, *stage));
    if (definition.op() != Op::Reduce || definition.combiner() != combiner) return false;
    const std::vector<Axis> axes = reduction_axes(definition);
    if (axes.size() != 1 || axes[0].extent != key_.extent) return false;
    const Expr combined = substitute(definition.operand(0), axes, {key_.variable});
    return without_rounding(with_maps_inlined(combined)) == without_rounding(term);
  }

  // The x of exp(x - max x) / sum exp(x - max x), or no expression.
  Expr argument_of_softmax(const Expr& weight) const {
    if (weight.op() != Op::Div) return {};
    const Expr power = without_rounding(weight.operand(0));
    if (power.op() != Op::Exp || accumulator_type(power.dtype()) != kFloat) return {};
    const Expr difference = without_rounding(power.operand(0));
    const bool is_softmax = difference.op() == Op::Sub &&
                            combines_keys(difference.operand(1), Op::Max, difference.operand(0)) &&
                            combines_keys(weight.operand(1), Op::Add, power);
    return is_softmax ? difference.operand(0) : Expr();
  }

  // Also takes select(max x == -inf, 0, softmax) and select(softmax != softmax, 0, softmax).
  std::optional<Softmax> match_softmax(const Expr& rounded_weight) const {
    const Expr weight = without_rounding(rounded_weight);
    const bool has_zeros = weight.op() == Op::Select && is_literal(weight.operand(1), 0);
    const Expr quotient = has_zeros ? without_rounding(weight.operand(2)) : weight;
    const Expr logit = argument_of_softmax(quotient);
    if (!logit.has_value()) return std::nullopt;

    auto zero_rows = Softmax::ZeroRows::None;
    if (has_zeros) {
      const Expr& test = weight.operand(0);
      if (test.op() == Op::Ne && test.operand(0) == test.operand(1) &&
          without_rounding(test.operand(0)) == quotient) {
        zero_rows = Softmax::ZeroRows::AllWithNan;
      } else if (test.op() == Op::Eq && combines_keys(test.operand(0), Op::Max, logit) &&
                 is_literal(test.operand(1), -std::numeric_limits<double>::infinity())) {
        zero_rows = Softmax::ZeroRows::FullyMasked;
      } else {
        return std::nullopt;
      }
    }
    const auto scores = match_scores(cast(kFloat, with_stages_inlined(logit, false)), key_);
    return scores ? std::optional(Softmax{*scores, zero_rows}) : std::nullopt;
  }

  std::optional<RowStages> match_row_stages(const Expr& weight, const Contraction& output) const {
    std::vector<Node> kept;
    for (const Node& stage : std::span(stages_).first(stages_.size() - 1)) {
      if (is_map(stage)) continue;
      const Compute& compute = *stage.as<Compute>();
      kept.push_back({Compute{compute.axes, with_maps_inlined(compute.body)}, stage.outputs, {}});
    }
    // The rows must be just the batch axes and the query.
    std::vector<Axis> axes = output.batch;
    axes.insert(axes.end(), {output.rows[0], key_});
    const Value weights("weights", weight.dtype(), shape_of(axes));
    std::vector<Node> with_weights = kept;
    with_weights.push_back({Compute{axes, weight}, {weights}, {}});
    const std::vector<SharedRow> rows = find_shared_rows(with_weights);
    if (rows.size() + 1 != axes.size() || rows.back().at(weights) != std::ssize(axes) - 2) {
      return std::nullopt;
    }
    // What is left of the scores must be one dimension: the keys.
    const Extents rest = extents_of_one_row(kept[0].output(), rows);
    const auto longest = std::ranges::max_element(rest);
    if (*longest <= 1 || *longest != product(rest)) return std::nullopt;

    const Compute& first = *kept[0].as<Compute>();
    std::optional<Scores> scores = match_scores(first.body, first.axes[longest - rest.begin()]);
    if (!scores) return std::nullopt;
    for (const SharedRow& row : rows) scores->batch.push_back(first.axes[row.at(kept[0].output())]);
    scores->query = scores->batch.back();
    scores->batch.pop_back();
    if (depends_on(scores->key_factor, scores->query.variable)) return std::nullopt;
    return RowStages{*scores, kept, rows, weight};
  }

  const std::vector<Node>& stages_;
  const Contraction& output_;
  Axis key_;
};

}  // namespace

Expr Softmax::mean(const Expr& weighted_sum, const Expr& total) const {
  // Only a fully masked row has a total of 0, and its sum is 0 unless a value is not finite. A row
  // with a NaN or +inf has a total of NaN.
  const Expr quotient = weighted_sum / total;
  const Expr zero = literal(kFloat, 0);
  if (zero_rows == ZeroRows::FullyMasked) return select(eq(total, zero), weighted_sum, quotient);
  return zero_rows == ZeroRows::AllWithNan ? select(gt(total, zero), quotient, zero) : quotient;
}

std::optional<Attention> match_attention(const std::vector<Node>& stages,
                                         const Contraction& output) {
  const auto is_compute = [](const Node& stage) { return stage.as<Compute>() != nullptr; };
  if (!std::ranges::all_of(stages, is_compute) || output.reduction.dtype() != kFloat ||
      output.depth.size() != 1) {
    return std::nullopt;
  }
  return Matcher(stages, output).match();
}

}  // namespace ingot
