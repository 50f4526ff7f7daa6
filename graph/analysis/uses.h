#pragma once

#include <set>
#include <unordered_map>
#include <unordered_set>

#include "graph/ir/graph.h"

namespace ingot {

/// Who reads each value of a block. Nodes are named by their position in it.
class Uses {
 public:
  explicit Uses(const Block& block);

  const std::set<size_t>& readers(const Value& value) const;
  /// Whether the value must exist in memory whoever reads it: a result, or a dimension's size.
  bool is_pinned(const Value& value) const { return pinned_.contains(value); }
  /// The one node that reads a value that is not pinned.
  std::optional<size_t> sole_reader(const Value& value) const;

  /// Keep the record true while a pass changes the node at `position`.
  void forget(size_t position, const Node& node);
  void record(size_t position, const Node& node);

 private:
  void pin_sizes(const Block& block);

  std::unordered_map<Value, std::set<size_t>> readers_;
  std::unordered_set<Value> pinned_;
};

}  // namespace ingot
