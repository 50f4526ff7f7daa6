#pragma once

#include <vector>

#include "graph/interpreter/recipes.h"
#include "graph/tasks/program.h"

namespace ingot {

/// For each of `groups`, the position of the one whose packing it follows: the heaviest among those
/// that it shares weights with, directly or through others. That is its own if it shares none.
std::vector<size_t> find_packing_leaders(const std::vector<Program>& programs,
                                         const std::vector<TaskGroup>& groups,
                                         ConstantFingerprints& fingerprints);

}  // namespace ingot
