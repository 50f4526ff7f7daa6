#pragma once

#include "graph/tasks/program.h"

namespace ingot {

/// Turns an optimised graph into tasks, copies and control flow, and places every value. The
/// arena is left to plan_memory().
Program lower_to_program(const Graph& graph);

}  // namespace ingot
