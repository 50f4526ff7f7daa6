#include "codegen/cpu/direct_sums.h"

#include <algorithm>
#include <cmath>

#include "codegen/cpu/templates/bilinear/algorithms.h"
#include "codegen/cpu/templates/micro_kernel.h"
#include "graph/analysis/iteration_space.h"
#include "graph/analysis/mixed_dimensions.h"
#include "graph/analysis/sensitivity.h"
#include "graph/interpreter/recipes.h"
#include "graph/interpreter/strided.h"

namespace ingot::cpu {
namespace {

/// The sums of one column's positive weights, and of the magnitudes of its negative ones.
struct FilterTotals {
  double positive = 0;
  double negative = 0;
};

std::vector<FilterTotals> totals_of_filters(const Contraction& c) {
  std::vector<Axis> axes = c.depth;
  axes.push_back(c.column);
  StridedAccess access = strided_access(c.weight, axes).value();
  const int64_t column_stride = access.strides.back();
  access.strides.pop_back();
  const std::vector<int64_t> taps = strided_positions(bounds_of(c.depth), access.strides);
  const Tensor weights = evaluate_constant(c.weight.source());
  std::vector<FilterTotals> totals(c.column.bound());
  for (int64_t column = 0; column < c.column.bound(); ++column) {
    for (const int64_t tap : taps) {
      const double weight = weights.get(access.offset + column * column_stride + tap).as_float();
      (weight > 0 ? totals[column].positive : totals[column].negative) += std::abs(weight);
    }
  }
  return totals;
}

bool has_filter_of_one_sign(const Contraction& c) {
  return std::ranges::any_of(totals_of_filters(c), [](const FilterTotals& totals) {
    return (totals.positive > 0) != (totals.negative > 0);
  });
}

bool may_overflow_winograd(const Contraction& c) {
  return std::ranges::any_of(totals_of_filters(c), [](const FilterTotals& totals) {
    return UINT8_MAX * std::max(totals.positive, totals.negative) >= kWinogradIntegerLimit;
  });
}

bool pairs_rows_of_one_sample(const Contraction& c, const Value& output,
                              const MixedDimensions& mixed) {
  const auto index = std::ranges::find(c.output_index, c.rows.back().variable);
  return index != c.output_index.end() &&
         mixed.contains(output, static_cast<int>(index - c.output_index.begin()));
}

void mark_contractions(Program& program,
                       const std::function<bool(const Contraction&, const Value&)>& is_harmed) {
  for_each_task(program.body, [&](Task& task) {
    const auto* contraction = std::get_if<Contraction>(&task.structure);
    if (contraction == nullptr) return;
    // On integers nothing rounds, so only the range matters.
    task.needs_direct_sums =
        has_narrow_integers(*contraction)
            ? suits_winograd(*contraction) && may_overflow_winograd(*contraction)
            : is_harmed(*contraction, task.outputs()[0]);
  });
}

}  // namespace

void mark_direct_sums(Program& program, const Graph& graph, const AlgorithmLimits& limits) {
  if (limits.fast_algorithms == FastAlgorithms::Safe) {
    const std::unordered_set<Value> sensitive = find_sensitive_sums(graph.body);
    mark_contractions(program, [&](const Contraction& c, const Value& output) {
      return suits_winograd(c) && (sensitive.contains(output) || has_filter_of_one_sign(c));
    });
  } else if (limits.fast_algorithms == FastAlgorithms::All) {
    const MixedDimensions mixed(graph.body);
    mark_contractions(program, [&](const Contraction& c, const Value& output) {
      return suits_strassen(c) && !pairs_rows_of_one_sample(c, output, mixed);
    });
  }
}

}  // namespace ingot::cpu
