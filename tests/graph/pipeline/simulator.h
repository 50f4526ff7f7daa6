#pragma once

#include <vector>

#include "graph/tasks/program.h"

namespace ingot {

/// Runs `program` as the runtime would, in one poisoned arena and through its placements, with
/// the interpreter in place of each kernel. So it gives wrong results if live buffers overlap,
/// and throws InternalError if a placement leaves its buffer. Outputs are at their true sizes.
std::vector<Tensor> simulate(const Program& program, const std::vector<Tensor>& inputs);

}  // namespace ingot
