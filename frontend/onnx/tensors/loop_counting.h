#pragma once

#include <optional>
#include <vector>

#include "graph/ir/graph.h"

namespace ingot {

/// What is known at compile time of a loop that counts.
struct CountedLoop {
  int64_t iterations = 0;
  /// For each carried value, a constant for its last state, or none if that depends on data.
  std::vector<Value> last;
};

/// Runs the part of `loop` that depends on no data: its counters and what is made from them. None
/// unless that part decides when the loop ends. Each node that is run takes one from `budget`.
std::optional<CountedLoop> count_iterations(const Loop& loop, int64_t& budget);

}  // namespace ingot
