#pragma once

#include <unordered_set>

#include "graph/tasks/layout.h"
#include "graph/tasks/program.h"

namespace ingot {

/// Removes each Concat from `groups` by placing its pieces inside its result, so that their
/// producers write there. When all the parts of a Split go into one Concat, the Split's input is
/// written straight into the Concat's buffer. A piece that cannot move (it is in `immovable`, comes
/// from outside the block, or has a place already) gets a task that copies it. An immovable value
/// that only reshapes another gives its place to that one likewise.
void place_concat_pieces(std::vector<NodeGroup>& groups, const Layouts& layouts,
                         const std::unordered_set<Value>& immovable, Placements& placements);

}  // namespace ingot
