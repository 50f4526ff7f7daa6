#pragma once

#include "graph/interpreter/store.h"
#include "graph/ir/graph.h"

namespace ingot {

/// `node`, which has no blocks, as it is in one run: without symbols, and with a constant for each
/// input whose shape has them. A NonMaxSuppression keeps its outputs, which define their own size.
Node at_true_sizes(const Node& node, const ValueStore& store);

}  // namespace ingot
