#include "graph/precision/quantizer/preparation.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "graph/interpreter/recipes.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

bool is_byte(const Value& value) {
  return value.dtype() == DType::Int8 || value.dtype() == DType::UInt8;
}

bool is_made_from_bytes(const Value& value) {
  return value.is_constant() && value.rank() > 1 &&
         (is_byte(value) || std::ranges::any_of(ingredients_of(value), is_made_from_bytes));
}

bool reads_byte_weights(const Node& node) {
  return std::ranges::any_of(inputs_of(node), is_made_from_bytes);
}

bool rounds_to_bytes(const Node& node) {
  for (const Block* block : blocks_of(node)) {
    if (std::ranges::any_of(block->nodes, rounds_to_bytes)) return true;
  }
  const auto* compute = node.as<Compute>();
  return compute != nullptr && is_byte(node.output()) &&
         !find_all(compute->body, Op::Round).empty();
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

void make_names_distinct(Graph& graph) { Renamer().rename_in(graph.body); }

}  // namespace ingot
