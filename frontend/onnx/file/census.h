#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ingot::file {

/// What a node counts as towards the limit on nodes. A long Sum or Concat costs as much as a node
/// for each operand.
inline int64_t weight_of_node(size_t inputs) {
  constexpr int64_t kFreeInputs = 16;
  return 1 + std::max<int64_t>(static_cast<int64_t>(inputs) - kFreeInputs, 0);
}

/// Refuse a model that is past the limit on nodes, or on nesting.
void check_node_count(int64_t nodes);
void check_nesting(int depth);

/// Applies those two checks to a serialised model, before parsing takes many times its size in
/// memory. Bytes that are no model pass.
void take_census(std::string_view bytes);

}  // namespace ingot::file
