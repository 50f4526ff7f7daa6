#pragma once

#include "graph/tasks/program.h"

namespace ingot {

/// Sets the program's arena offsets and size. Buffers are 64-byte aligned, and share memory only
/// if no instruction runs while both are live.
void plan_memory(Program& program);

}  // namespace ingot
