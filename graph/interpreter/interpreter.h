#pragma once

#include <functional>
#include <vector>

#include "graph/ir/graph.h"

namespace ingot {

/// Sees each value as it is computed, at its true sizes. A value in a loop is seen each time.
using ValueObserver = std::function<void(const Value&, const Tensor&)>;

/// Runs `graph` by the definition of its primitives: the reference that kernels are judged by.
/// Its seed is 0. Returns the outputs at their true sizes. Throws UserError where a compiled run
/// would fail (an index out of range, too many iterations), and InternalError on an unchecked stray
/// access.
std::vector<Tensor> interpret(const Graph& graph, const std::vector<Tensor>& inputs,
                              const ValueObserver& observer = {});

/// The outputs of a node that reads only constants.
std::vector<Tensor> evaluate_constant_node(const Node& node);

}  // namespace ingot
