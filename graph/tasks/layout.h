#pragma once

#include <unordered_map>
#include <unordered_set>

#include "graph/tasks/partition.h"

namespace ingot {

/// Dense strides for values, were each to have a buffer of its own.
using Layouts = std::unordered_map<Value, Indices>;

/// Adds the layouts of what `groups` compute. An anchor's result has the axis of its vector lanes
/// innermost (for a convolution, channels last), and other values follow their largest input.
/// Values in `row_major`, and those that `layouts` never gets, are row-major.
void choose_layouts(const std::vector<NodeGroup>& groups,
                    const std::unordered_set<Value>& row_major, Layouts& layouts);

Indices strides_in(const Layouts& layouts, const Value& value);

/// Dense, with the axis of the anchor's vectors innermost.
Indices layout_of_anchor(const TiledReduction& anchor, const Value& output);

}  // namespace ingot
