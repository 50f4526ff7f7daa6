#pragma once

#include <cstdint>
#include <unordered_map>

#include "graph/ir/graph.h"

namespace ingot {

/// For each integer value that `block` does not use as a plain number, a limit N such that invented
/// values should come from [0, N). Any other integer may have any value of its type.
///
/// An index gets the size of what it indexes. What leads to an index through arithmetic, and a
/// size, a loop bound or a mask, gets 2.
std::unordered_map<Value, int64_t> find_integer_limits(const Block& block);

}  // namespace ingot
