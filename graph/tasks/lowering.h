#pragma once

#include "graph/tasks/program.h"

namespace ingot {

/// Turns an optimised graph into tasks, copies and control flow, and places every value. The
/// arena is left to plan_memory(). `keeps_planes` says whether an anchor's result of a few channels
/// stays row-major, which suits the maps that read it, and not channels last, which suits the
/// anchor.
Program lower_to_program(const Graph& graph, const std::function<bool()>& keeps_planes);

}  // namespace ingot
