#include <algorithm>
#include <optional>

#include "graph/ir/traverse.h"
#include "graph/passes/passes.h"

namespace ingot {
namespace {

/// The bodies of the nodes that read `count` or `rows`; none if one of them does more than compute
/// from them, or the block returns them.
std::optional<std::vector<Expr>> bodies_reading(const Block& block, const Value& count,
                                                const Value& rows) {
  const auto is_sized_by_count = [&](const Value& value) {
    return std::any_of(value.shape().begin(), value.shape().end(), [&](const Dim& dim) {
      return std::ranges::count(symbols_in(dim.extent()), count, &Expr::source) > 0;
    });
  };
  const auto is_ours = [&](const Value& value) {
    return value == count || is_sized_by_count(value);
  };
  if (std::any_of(block.results.begin(), block.results.end(), is_ours)) return std::nullopt;
  std::vector<Expr> bodies;
  for (const Node& node : block.nodes) {
    const std::vector<Value> inputs = inputs_of(node);
    if (node.outputs.back() == rows || std::none_of(inputs.begin(), inputs.end(), is_ours))
      continue;
    const auto* compute = node.as<Compute>();
    if (compute == nullptr || is_sized_by_count(node.output())) return std::nullopt;
    bodies.push_back(compute->body);
  }
  return bodies;
}

/// A number of rows such that no later one is read, and no reader can tell whether there are more.
std::optional<int64_t> rows_needed(const Block& block, const Value& count, const Value& rows) {
  const std::optional<std::vector<Expr>> bodies = bodies_reading(block, count, rows);
  if (!bodies) return std::nullopt;
  const int64_t bound = rows.extents()[0];
  const Expr size = rows.shape()[0].extent();
  int64_t needed = 0;
  for (const Expr& body : *bodies) {
    for (const Expr& load : find_all(body, Op::Load)) {
      if (load.source() == rows)
        needed = std::max(needed, std::min(load.operand(0).range().high, bound) + 1);
    }
    if (std::ranges::count(symbols_in(body), size) > 0)
      needed = std::max(needed, body.range().high);
  }
  if (needed >= bound) return std::nullopt;
  const Expr larger = variable("count", DType::Int64, 1, {needed, bound});
  for (const Expr& body : *bodies) {
    if (depends_on(substitute(body, {{size, larger}}), larger)) return std::nullopt;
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
