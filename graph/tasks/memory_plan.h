#pragma once

#include "graph/tasks/program.h"

namespace ingot {

/// Sets the program's arena offsets and size. Buffers are 64-byte aligned, and share memory only
/// if no instruction runs while both are live.
void plan_memory(Program& program);

/// Plans again, for a device that runs independent tasks at once: those share no memory. The plan
/// stays as it is if the program has control flow, or if this would take far more room.
void plan_memory_for_overlap(Program& program);

}  // namespace ingot
