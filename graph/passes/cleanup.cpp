#include <algorithm>
#include <unordered_set>

#include "graph/analysis/iteration_space.h"
#include "graph/analysis/patterns.h"
#include "graph/analysis/uses.h"
#include "graph/interpreter/cost.h"
#include "graph/interpreter/recipes.h"
#include "graph/ir/printer.h"
#include "graph/ir/traverse.h"
#include "graph/passes/passes.h"

namespace ingot {
namespace {

constexpr int64_t kMostFoldedElements = int64_t{1} << 28;

// Replaces values by equal ones in the nodes that follow.
class Replacements {
 public:
  void add(const Value& old_value, const Value& new_value) { map_.emplace(old_value, new_value); }

  Value operator()(const Value& value) const {
    const auto found = map_.find(value);
    return found == map_.end() ? value : found->second;
  }

  void apply(Node& node) const {
    if (!map_.empty()) node = replace_inputs(std::move(node), std::cref(*this));
  }

 private:
  std::unordered_map<Value, Value> map_;
};

std::string signature_of(const Node& node) {
  std::string signature = Printer(Printer::Names::Canonical).text(node);
  for (const Value& input : inputs_of(node)) signature += " " + std::to_string(input.id());
  return signature;
}

}  // namespace

void remove_dead_nodes(Block& block) {
  std::unordered_set<Value> live(block.results.begin(), block.results.end());
  std::vector<Node> kept;
  for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
    if (node->as<Require>() == nullptr &&
        std::none_of(node->outputs.begin(), node->outputs.end(),
                     [&](const Value& output) { return live.contains(output); })) {
      continue;
    }
    for (const Value& input : inputs_of(*node)) live.insert(input);
    kept.push_back(std::move(*node));
  }
  std::reverse(kept.begin(), kept.end());
  block.nodes = std::move(kept);
}

void merge_common_nodes(Block& block) {
  const Uses uses(block);
  Replacements replacements;
  std::unordered_map<std::string, Value> first_of_kind;
  for (Node& node : block.nodes) {
    replacements.apply(node);
    if (node.outputs.size() != 1 || !blocks_of(node).empty()) continue;
    const auto [first, is_new] = first_of_kind.try_emplace(signature_of(node), node.output());
    if (!is_new && !uses.is_pinned(node.output())) replacements.add(node.output(), first->second);
  }
  remove_dead_nodes(block);
}

void fold_constant_weights(Block& block, int64_t& elements_folded) {
  const Uses uses(block);
  // In reverse, to find the whole chain of constant nodes behind each weight.
  std::vector<bool> feeds_anchor(block.nodes.size());
  for (size_t i = block.nodes.size(); i-- > 0;) {
    const Node& node = block.nodes[i];
    if (node.outputs.size() != 1) continue;
    const std::set<size_t>& readers = uses.readers(node.output());
    feeds_anchor[i] = std::any_of(readers.begin(), readers.end(), [&](size_t reader) {
      const auto* compute = block.nodes[reader].as<Compute>();
      return feeds_anchor[reader] || (compute != nullptr && reduction_of(*compute).has_value());
    });
  }
  Replacements replacements;
  for (size_t i = 0; i < block.nodes.size(); ++i) {
    Node& node = block.nodes[i];
    replacements.apply(node);
    if (!feeds_anchor[i] || node.as<Compute>() == nullptr || !node.output().is_static() ||
        node.output().count() > kMostFoldedElements - elements_folded ||
        !is_quick_to_evaluate(node)) {
      continue;
    }
    // Shapes go on naming the symbol of a size, so its readers must too.
    if (node.output().rank() == 0 && uses.is_pinned(node.output())) continue;
    const std::vector<Value> inputs = inputs_of(node);
    const bool can_fail = !find_all(node.as<Compute>()->body, Op::CheckedIndex).empty();
    if (!can_fail &&
        std::all_of(inputs.begin(), inputs.end(), [](const Value& v) { return v.is_constant(); })) {
      // A sum is charged for its time as well.
      elements_folded += node.output().count() + static_cast<int64_t>(cost_of_sums(node) / 8);
      replacements.add(node.output(), fold_constant_node(node)[0]);
    }
  }
  remove_dead_nodes(block);
}

}  // namespace ingot
