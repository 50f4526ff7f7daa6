#include "graph/precision/quantizer/preparation.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "graph/analysis/patterns.h"
#include "graph/interpreter/recipes.h"
#include "graph/ir/traverse.h"
#include "graph/precision/quantized_forms.h"

namespace ingot {
namespace {

bool is_made_from_bytes(const Value& value) {
  return value.is_constant() && value.rank() > 1 &&
         (is_byte(value.dtype()) || std::ranges::any_of(ingredients_of(value), is_made_from_bytes));
}

bool reads_byte_weights(const Node& node) {
  return std::ranges::any_of(inputs_of(node), is_made_from_bytes);
}

bool rounds_to_bytes(const Node& node) {
  for (const Block* block : blocks_of(node)) {
    if (std::ranges::any_of(block->nodes, rounds_to_bytes)) return true;
  }
  const auto* compute = node.as<Compute>();
  return compute != nullptr && is_byte(node.output().dtype()) &&
         !find_all(compute->body, Op::Round).empty();
}

// Moves the casts from and to a half type out of a contraction, into nodes of their own.
void append_in_float32(Node node, std::vector<Node>& nodes) {
  const auto map_of = [&](const Value& result, const Value& source) {
    const std::vector<Axis> axes = make_axes("i", source.shape());
    return Node{
        Compute{axes, cast(result.dtype(), source(indices_of(axes)))}, {result}, node.origins};
  };
  const auto twin_of = [](const Value& half) {
    return Value(half.name() + " (float32)", DType::Float32, half.shape());
  };
  auto& compute = std::get<Compute>(node.primitive);
  for (const Expr& factor : Indices(reduction_of(compute).operand(0).operands())) {
    const Expr load = without_cast(factor);
    if (load.op() != Op::Load || !is_half(load.dtype()) || load.source().is_constant()) continue;
    const Value wide = twin_of(load.source());
    nodes.push_back(map_of(wide, load.source()));
    compute.body = substitute(compute.body, {{factor, wide(load.operands())}});
  }
  const Value output = node.output();
  const Expr result = without_cast(compute.body);
  const bool narrows = is_half(output.dtype()) && result.dtype() == DType::Float32;
  if (narrows) {
    compute.body = result;
    node.outputs[0] = twin_of(output);
  }
  nodes.push_back(node);
  if (narrows) nodes.push_back(map_of(output, node.output()));
}

class Renamer {
 public:
  void rename_in(Block& block) {
    const auto current = [&](const Value& value) {
      const auto found = renamed_.find(value);
      return found != renamed_.end() ? found->second : value;
    };
    for (Value& parameter : block.parameters) rename(parameter);
    for (Node& node : block.nodes) {
      if (!renamed_.empty()) node = replace_inputs(std::move(node), current);
      for (Value& output : node.outputs) rename(output);
      for (Block* inner : blocks_of(node)) rename_in(*inner);
    }
    for (Value& result : block.results) result = current(result);
  }

 private:
  void rename(Value& value) {
    std::string stem = value.name();
    std::ranges::replace_if(stem, [](char c) { return static_cast<uint8_t>(c) > INT8_MAX; }, '?');
    std::string name = stem;
    for (int copy = 2; !taken_.insert(name).second; ++copy)
      name = fmt::format("{} ({})", stem, copy);
    if (name == value.name() || value.dtype() != DType::Float32) return;
    value = renamed_.try_emplace(value, name, value.dtype(), value.shape()).first->second;
  }

  std::unordered_set<std::string> taken_;
  std::unordered_map<Value, Value> renamed_;
};

}  // namespace

bool is_quantized_already(const Graph& graph) {
  return std::ranges::any_of(graph.body.nodes, rounds_to_bytes) &&
         std::ranges::any_of(graph.body.nodes, reads_byte_weights);
}

void separate_half_casts(Graph& graph) {
  std::vector<Node> nodes;
  for (Node& node : graph.body.nodes) {
    const auto* compute = node.as<Compute>();
    const auto contraction = compute != nullptr ? match_contraction(*compute) : std::nullopt;
    if (contraction && contraction->reduction.dtype() == DType::Float32) {
      append_in_float32(std::move(node), nodes);
    } else {
      nodes.push_back(std::move(node));
    }
  }
  graph.body.nodes = std::move(nodes);
}

void make_names_distinct(Graph& graph) { Renamer().rename_in(graph.body); }

}  // namespace ingot
