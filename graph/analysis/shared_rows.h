#pragma once

#include <unordered_map>
#include <vector>

#include "graph/ir/graph.h"

namespace ingot {

/// A dimension that runs through every stage of a task, such that each stage's row i reads only
/// row i of the stages before it. Maps each stage's output to its position there.
using SharedRow = std::unordered_map<Value, int>;

/// The shared rows of `stages`, which are all Compute nodes, in the last one's order.
std::vector<SharedRow> find_shared_rows(const std::vector<Node>& stages);

/// The extents of `stage_output` within one row, and their product.
Extents extents_of_one_row(const Value& stage_output, const std::vector<SharedRow>& rows);
int64_t count_per_row(const Node& stage, const std::vector<SharedRow>& rows);

}  // namespace ingot
