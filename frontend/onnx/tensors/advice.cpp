#include "frontend/onnx/tensors/advice.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "frontend/onnx/messages.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

constexpr int64_t kMostElementsToBind = 64;

/// The model's inputs that `needed` comes from. Empty if it also comes from a loop or from a large
/// tensor.
std::vector<Value> small_inputs_behind(const GraphBuilder& graph,
                                       const std::vector<Value>& needed) {
  std::unordered_set<Value> pending;
  const auto trace = [&](const std::vector<Value>& values) {
    return std::ranges::all_of(values, [&](const Value& value) {
      if (value.is_constant()) return true;
      pending.insert(value);
      return value.count() <= kMostElementsToBind;
    });
  };
  if (!trace(needed)) return {};
  const std::vector<const Node*> nodes = graph.nodes_in_scope();
  for (const Node* node : std::views::reverse(nodes)) {
    size_t wanted = 0;
    for (const Value& output : node->outputs) wanted += pending.erase(output);
    if (wanted > 0 && (node->as<Loop>() != nullptr || !trace(inputs_of(*node)))) return {};
  }
  std::vector<Value> inputs;
  for (const Value& input : graph.inputs()) {
    if (pending.erase(input) > 0) inputs.push_back(input);
  }
  // What is left is a parameter of a loop's body.
  return pending.empty() ? inputs : std::vector<Value>();
}

}  // namespace

std::string binding_advice(TensorBuilder& b, const std::vector<Value>& needed,
                           std::string_view otherwise) {
  std::string flags;
  for (const Value& input : small_inputs_behind(b.graph(), needed)) {
    flags += fmt::format(" --bind {}=FILE.npy", printable(input.name()));
  }
  return flags.empty() ? std::string(otherwise) : "Fix what decides it with" + flags + ".";
}

std::string binding_advice(TensorBuilder& b, const Expr& needed, std::string_view otherwise) {
  std::vector<Value> values;
  for (const Expr& load : find_all(needed, Op::Load)) values.push_back(load.source());
  return binding_advice(b, values, otherwise);
}

std::string max_size_advice(TensorBuilder& b) {
  return fmt::format("Bound it with --max-size {}=N, or all such with --max-size N.",
                     printable(b.graph().value_name()));
}

}  // namespace ingot
