#pragma once

#include "graph/ir/graph.h"

namespace ingot {

/// About how long the interpreter takes for the reductions in `node`, in steps of a matrix product.
double cost_of_sums(const Node& node);

/// Whether evaluating `node` at compile time takes seconds at most.
bool is_quick_to_evaluate(const Node& node);

}  // namespace ingot
