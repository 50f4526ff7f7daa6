#pragma once

#include <optional>

#include "codegen/schedule/chooser.h"
#include "codegen/target/target.h"
#include "graph/tasks/program.h"

namespace ingot::cpu {

/// Joins neighbouring anchors into a Chain where what passes between them outgrows a core's cache.
/// The memory must then be planned again.
void form_chains(Program& program, const Target& target, Chooser& arranger);

/// None unless `task` is an anchor whose kernel can be a part of another.
std::optional<Link> link_of(const Task& task, const Target& target);

}  // namespace ingot::cpu
