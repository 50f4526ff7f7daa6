#include "graph/analysis/shared_rows.h"

#include <algorithm>

#include "graph/ir/traverse.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

// Follows the dimension that `row` has in the last stage back through the others.
bool trace_row(const std::vector<Node>& stages, SharedRow& row) {
  for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
    const auto position = row.find(stage->output());
    if (position == row.end()) return false;
    const Compute& compute = *stage->as<Compute>();
    const Axis& axis = compute.axes[position->second];
    for (const Expr& load : find_all(compute.body, Op::Load)) {
      const Value& source = load.source();
      if (std::none_of(stages.begin(), stages.end(),
                       [&](const Node& other) { return other.output() == source; })) {
        continue;
      }
      const Indices& index = load.operands();
      const auto d =
          static_cast<int>(std::find(index.begin(), index.end(), axis.variable) - index.begin());
      if (d == source.rank() || source.shape()[d].extent() != axis.extent ||
          row.try_emplace(source, d).first->second != d) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace

std::vector<SharedRow> find_shared_rows(const std::vector<Node>& stages) {
  const Value& output = stages.back().output();
  std::vector<SharedRow> rows;
  for (int d = 0; d < output.rank(); ++d) {
    SharedRow row = {{output, d}};
    if (output.extents()[d] <= 1 || !trace_row(stages, row)) {
      continue;
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

Extents extents_of_one_row(const Value& stage_output, const std::vector<SharedRow>& rows) {
  Extents extents = stage_output.extents();
  for (const SharedRow& row : rows) extents[row.at(stage_output)] = 1;
  return extents;
}

int64_t count_per_row(const Node& stage, const std::vector<SharedRow>& rows) {
  return product(extents_of_one_row(stage.output(), rows));
}

}  // namespace ingot
