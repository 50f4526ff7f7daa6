#include "codegen/cpu/direct_sums.h"

#include <algorithm>

#include "codegen/cpu/templates/bilinear/algorithms.h"
#include "graph/analysis/iteration_space.h"
#include "graph/analysis/mixed_dimensions.h"
#include "graph/analysis/sensitivity.h"
#include "graph/interpreter/recipes.h"
#include "graph/interpreter/strided.h"

namespace ingot::cpu {
namespace {

bool has_filter_of_one_sign(const Contraction& c) {
  std::vector<Axis> axes = c.depth;
  axes.push_back(c.column);
  StridedAccess access = strided_access(c.weight, axes).value();
  const int64_t column_stride = access.strides.back();
  access.strides.pop_back();
  const std::vector<int64_t> taps = strided_positions(bounds_of(c.depth), access.strides);
  const Tensor weights = evaluate_constant(c.weight.source());
  for (int64_t column = 0; column < c.column.bound(); ++column) {
    const auto has_sign = [&](double sign) {
      return std::ranges::any_of(taps, [&](int64_t tap) {
        return sign * weights.get(access.offset + column * column_stride + tap).as_float() > 0;
      });
    };
    if (has_sign(1) != has_sign(-1)) return true;
  }
  return false;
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
    task.needs_direct_sums = contraction != nullptr && is_harmed(*contraction, task.outputs()[0]);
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
