#include <algorithm>
#include <optional>

#include "graph/ir/traverse.h"
#include "graph/passes/passes.h"

namespace ingot {
namespace {

/// Every expression through which the block may see `count` or `rows`; none if it returns them, or
/// does more than compute from them.
std::optional<Indices> views_of(const Block& block, const Value& count, const Value& rows) {
  if (std::ranges::count(block.results, count) + std::ranges::count(block.results, rows) > 0)
    return std::nullopt;
  Indices views;
  for (const Node& node : block.nodes) {
    const std::vector<Value> inputs = inputs_of(node);
    const bool reads_rows = std::ranges::count(inputs, rows) > 0;
    if (node.outputs.back() == rows || (!reads_rows && std::ranges::count(inputs, count) == 0))
      continue;
    if (const auto* compute = node.as<Compute>()) {
      views.push_back(compute->body);
    } else if (reads_rows || node.as<Concat>() == nullptr) {
      return std::nullopt;
    }
    for (const Dim& dim : node.output().shape()) views.push_back(dim.extent());
  }
  return views;
}

/// A number of rows such that no later one is read, and no reader can tell whether there are more.
std::optional<int64_t> rows_needed(const Block& block, const Value& count, const Value& rows) {
  const std::optional<Indices> views = views_of(block, count, rows);
  if (!views) return std::nullopt;
  const int64_t bound = rows.extents()[0];
  const Expr size = rows.shape()[0].extent();
  int64_t needed = 0;
  for (const Expr& view : *views) {
    for (const Expr& load : find_all(view, Op::Load)) {
      if (load.source() == count) return std::nullopt;
      if (load.source() == rows)
        needed = std::max(needed, std::min(load.operand(0).range().high, bound) + 1);
    }
    for (const Expr& least : find_all(view, Op::Min)) {
      if (std::ranges::count(least.operands(), size) > 0)
        needed = std::max(needed, least.range().high);
    }
  }
  if (needed >= bound) return std::nullopt;
  const Expr larger = variable("count", DType::Int64, 1, {needed, bound});
  for (const Expr& view : *views) {
    if (depends_on(substitute(view, {{size, larger}}), larger)) return std::nullopt;
  }
  return needed;
}

}  // namespace

void shorten_selections(Block& block) {
  for (Node& node : block.nodes) {
    auto* nms = std::get_if<NonMaxSuppression>(&node.primitive);
    if (nms == nullptr || !nms->max_per_class.is_constant()) continue;
    const std::optional<int64_t> needed = rows_needed(block, node.outputs[0], node.outputs[1]);
    // Rows are in order of batch and class, so a limit on each class leaves the first ones alone.
    if (needed && *needed < nms->max_per_class.constant().get(0).as_integer()) {
      nms->max_per_class =
          Value(nms->max_per_class.name(), Tensor::of_integers(DType::Int64, {}, {*needed}));
    }
  }
}

}  // namespace ingot
