#pragma once

#include <unordered_set>

#include "graph/tasks/layout.h"
#include "graph/tasks/program.h"

namespace ingot {

/// Removes each Concat from `groups` by placing its pieces inside its result, so that their
/// producers write there. A piece that is only a view, such as a half of a Split, hands its place
/// on to its source. A piece that cannot move (it is in `immovable`, comes from outside the block,
/// or has a place already) gets a task that copies it.
void place_concat_pieces(std::vector<NodeGroup>& groups, const Layouts& layouts,
                         const std::unordered_set<Value>& immovable, Placements& placements);

}  // namespace ingot
