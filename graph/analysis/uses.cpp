#include "graph/analysis/uses.h"

namespace ingot {

Uses::Uses(const Block& block) : pinned_(block.results.begin(), block.results.end()) {
  for (size_t i = 0; i < block.nodes.size(); ++i) record(i, block.nodes[i]);
  pin_sizes(block);
}

void Uses::pin_sizes(const Block& block) {
  for (const Node& node : block.nodes) {
    for (const Expr& symbol : symbols_of(node)) pinned_.insert(symbol.source());
    for (const Block* inner : blocks_of(node)) pin_sizes(*inner);
  }
}

const std::set<size_t>& Uses::readers(const Value& value) const {
  static const std::set<size_t> nobody;
  const auto found = readers_.find(value);
  return found == readers_.end() ? nobody : found->second;
}

std::optional<size_t> Uses::sole_reader(const Value& value) const {
  if (is_pinned(value) || readers(value).size() != 1) return std::nullopt;
  return *readers(value).begin();
}

void Uses::forget(size_t position, const Node& node) {
  for (const Value& input : inputs_of(node)) readers_[input].erase(position);
}

void Uses::record(size_t position, const Node& node) {
  for (const Value& input : inputs_of(node)) readers_[input].insert(position);
}

}  // namespace ingot
