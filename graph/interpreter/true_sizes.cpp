#include "graph/interpreter/true_sizes.h"

#include "graph/ir/traverse.h"

namespace ingot {
namespace {

// Gives `axes` new variables, whose ranges fit their true extents. Returns what replaces the old.
Substitution renew(std::vector<Axis>& axes, const ValueStore& store) {
  Substitution renamed;
  for (Axis& axis : axes) {
    axis.extent = store.at_true_sizes(axis.extent);
    if (!axis.is_static()) continue;
    const Axis fitted(axis.variable.name(), axis.bound());
    renamed.emplace(axis.variable, fitted.variable);
    axis = fitted;
  }
  return renamed;
}

Expr specialized(const Expr& expr, const Substitution& renamed, const ValueStore& store) {
  return rewrite(substitute(store.at_true_sizes(expr), renamed), [&](const Expr& part) {
    if (part.op() != Op::Reduce) return part;
    std::vector<Axis> axes = reduction_axes(part);
    const Substitution inner = renew(axes, store);
    return reduce(part.combiner(), axes, substitute(part.operand(0), inner));
  });
}

}  // namespace

Node at_true_sizes(const Node& node, const ValueStore& store) {
  std::unordered_map<Value, Value> constants;
  Node result = replace_inputs(node, [&](const Value& input) {
    if (input.is_static()) return input;
    return constants.try_emplace(input, input.name(), store[input]).first->second;
  });
  if (result.as<NonMaxSuppression>() != nullptr) return result;

  const Value& output = node.output();
  result.outputs = {Value(output.name(), output.dtype(), static_shape(store.true_extents(output)))};
  if (auto* compute = std::get_if<Compute>(&result.primitive)) {
    const Substitution renamed = renew(compute->axes, store);
    compute->body = specialized(compute->body, renamed, store);
  } else if (auto* scatter = std::get_if<Scatter>(&result.primitive)) {
    const Substitution renamed = renew(scatter->axes, store);
    for (Expr& index : scatter->indices) index = specialized(index, renamed, store);
    scatter->condition = specialized(scatter->condition, renamed, store);
    scatter->update = specialized(scatter->update, renamed, store);
  }
  return result;
}

}  // namespace ingot
