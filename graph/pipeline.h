#pragma once

#include <functional>
#include <string_view>

#include "graph/ir/graph.h"
#include "graph/tasks/program.h"

namespace ingot {

/// Sees the graph after each pass. Every such graph computes what the first one does.
using PassObserver = std::function<void(std::string_view pass, const Graph&)>;

/// Optimises `graph`, fuses it into tasks, and plans its layout and memory.
Program build_program(Graph graph, const PassObserver& observer = {});

}  // namespace ingot
