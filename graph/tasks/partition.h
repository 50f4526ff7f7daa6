#pragma once

#include <vector>

#include "graph/analysis/structure.h"

namespace ingot {

/// The stages of one task, or a single Concat, If or Loop.
struct NodeGroup {
  std::vector<Node> stages;
  Structure structure;
};

/// Groups the nodes of `block`, in an order in which the groups can run. An anchor takes in the
/// maps that make its operands; a view is repeated in each anchor that reads it. Reductions and
/// maps over shared rows, as in softmax, become one group.
std::vector<NodeGroup> partition(const Block& block);

/// The group that copies `from` to `to`, which has the same shape.
NodeGroup copy_of(const Value& from, const Value& to, std::vector<std::string> origins);

}  // namespace ingot
