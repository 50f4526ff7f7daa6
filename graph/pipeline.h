#pragma once

#include <functional>
#include <string_view>

#include "graph/ir/graph.h"
#include "graph/tasks/attention_fusion.h"
#include "graph/tasks/program.h"

namespace ingot {

/// Sees the graph after each pass. Every such graph computes what the first one does.
using PassObserver = std::function<void(std::string_view pass, const Graph&)>;

/// Runs the passes that suit every target.
void optimize_graph(Graph& graph, const PassObserver& observer = {});

/// Fuses an optimised graph into tasks, and plans its layout and memory.
/// `keeps_planes` is that of lower_to_program().
Program make_program(const Graph& graph, const AttentionTest& attention_pays,
                     const std::function<bool()>& keeps_planes);

}  // namespace ingot
