#pragma once

#include "codegen/target/target.h"
#include "graph/tasks/program.h"

namespace ingot::cpu {

/// Joins independent anchors that are too small to keep every thread busy. `is_wanted` is asked
/// where there are some. The memory must then be planned again.
void put_side_by_side(Program& program, const Target& target,
                      const std::function<bool()>& is_wanted);

}  // namespace ingot::cpu
