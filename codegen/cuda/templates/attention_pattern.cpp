#include "codegen/cuda/templates/attention_pattern.h"

#include <algorithm>

#include "codegen/cuda/templates/rows.h"
#include "graph/analysis/attention.h"
#include "graph/analysis/inlining.h"
#include "graph/analysis/iteration_space.h"
#include "support/arithmetic.h"

namespace ingot::cuda {
namespace {

bool reads_any(const Expr& expr, const std::vector<Node>& stages) {
  return std::any_of(stages.begin(), stages.end(),
                     [&](const Node& stage) { return !loads_of(expr, stage.output()).empty(); });
}

bool find_output_factors(const std::vector<Node>& stages, Attention& attention) {
  const Contraction& output = attention.output;
  attention.weight = with_maps_inlined(output.data, stages);
  attention.value = with_maps_inlined(output.weight, stages);
  if (!reads_any(attention.weight, attention.kept)) std::swap(attention.weight, attention.value);
  const Expr epilogue =
      substitute(output.body, {{output.reduction, variable("sum", DType::Float32)}});
  return !reads_any(attention.value, attention.kept) &&
         !reads_any(with_maps_inlined(epilogue, stages), attention.kept);
}

// Sorts the output's axes into batch, query and feature, and finds the rows that they stand for.
bool find_roles(Attention& attention) {
  Contraction& output = attention.output;
  std::vector<Axis> queries;
  std::vector<Axis> features;
  for (const Axis& axis : output_axes_of(output)) {
    (!depends_on(attention.weight, axis.variable) ? features
     : depends_on(attention.value, axis.variable) ? attention.batch
                                                  : queries)
        .push_back(axis);
  }
  if (queries.size() != 1 || features.size() != 1) return false;
  output.rows = queries;
  output.column = features[0];

  std::vector<Axis> axes = attention.batch;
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
  const auto factors = match_score(reduction_of(attention.scores()), attention.key_axis());
  if (!factors) return false;
  attention.query = factors->query;
  attention.key = factors->key;
  return !depends_on(attention.key, attention.query_axis().variable);
}

// A softmax of a half type rounds after each of its steps. Leaving that out only gains precision.
Expr without_rounding(Expr expr) {
  const auto is_narrow = [](const Expr& e) {
    return accumulator_type(e.dtype()) == DType::Float32;
  };
  while (expr.op() == Op::Cast && is_narrow(expr) && is_narrow(expr.operand(0))) {
    expr = Expr(expr.operand(0));
  }
  return expr;
}

bool is_load_of(const Expr& expr, const Node& stage) {
  const Expr load = without_rounding(expr);
  return load.op() == Op::Load && load.source() == stage.output();
}

// If `stage` just combines a term over all keys: that term, over the axes of the scores.
Expr term_over_keys(const Attention& attention, const Node& stage, Op combiner) {
  const Compute& compute = *stage.as<Compute>();
  const Expr reduction = without_rounding(compute.body);
  if (reduction.op() != Op::Reduce || reduction.combiner() != combiner ||
      count_per_row(stage, attention.rows) != 1) {
    return {};
  }
  const std::vector<Axis> depth = reduction_axes(reduction);
  if (depth.size() != 1 || depth[0].extent != attention.key_axis().extent) return {};
  Substitution at = {{depth[0].variable, attention.key_axis().variable}};
  for (size_t r = 0; r < attention.rows.size(); ++r) {
    at.emplace(compute.axes[attention.rows[r].at(stage.output())].variable,
               attention.row_axis(r).variable);
  }
  return substitute(reduction.operand(0), at);
}

Expr weight_over_scores(const Attention& attention) {
  Substitution at = {{attention.output.rows[0].variable, attention.query_axis().variable},
                     {attention.output.depth[0].variable, attention.key_axis().variable}};
  for (size_t r = 0; r < attention.batch.size(); ++r) {
    at.emplace(attention.batch[r].variable, attention.row_axis(r).variable);
  }
  return substitute(attention.weight, at);
}

// Recognises weight = power / sum(power), with power = exp(logit - max(logit)).
Expr find_logit(const Attention& attention) {
  const std::vector<Node>& kept = attention.kept;
  if (kept.size() != 3 || attention.output.depth[0].extent != attention.key_axis().extent)
    return {};
  const Expr logit = term_over_keys(attention, kept[1], Op::Max);
  const Expr term = term_over_keys(attention, kept[2], Op::Add);
  if (!logit.has_value() || !term.has_value()) return {};

  const Expr power = without_rounding(term);
  const Expr weight = without_rounding(weight_over_scores(attention));
  if (power.op() != Op::Exp || accumulator_type(power.dtype()) != DType::Float32 ||
      weight.op() != Op::Div || without_rounding(weight.operand(0)) != power ||
      !is_load_of(weight.operand(1), kept[2])) {
    return {};
  }
  const Expr exponent = without_rounding(power.operand(0));
  if (exponent.op() != Op::Sub || !is_load_of(exponent.operand(1), kept[1]) ||
      without_rounding(exponent.operand(0)) != without_rounding(logit)) {
    return {};
  }
  const Compute& scores = attention.scores();
  const Expr whole = substitute(logit, {{kept[0].output()(indices_of(scores.axes)), scores.body}});
  return reads_any(whole, kept) ? Expr() : cast(DType::Float32, whole);
}

}  // namespace

std::optional<Attention> match_attention(const Task& task) {
  const std::vector<Node>& stages = task.stages;
  if (has_only_prologues(task)) return std::nullopt;
  const std::optional<Contraction> output = match_weighted_sum(stages);
  if (!output) return std::nullopt;

  Attention attention{.output = *output};
  for (auto stage = stages.begin(); stage + 1 != stages.end(); ++stage) {
    if (is_map(*stage)) continue;
    const Compute& compute = *stage->as<Compute>();
    attention.kept.push_back(
        {Compute{compute.axes, with_maps_inlined(compute.body, stages)}, stage->outputs, {}});
  }
  if (!find_output_factors(stages, attention) || !find_roles(attention) ||
      !find_score_factors(attention)) {
    return std::nullopt;
  }
  attention.logit = find_logit(attention);
  return attention;
}

}  // namespace ingot::cuda
