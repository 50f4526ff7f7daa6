#pragma once

#include <optional>

#include "codegen/target/target.h"
#include "graph/tasks/program.h"

namespace ingot::cpu {

/// Joins neighbouring anchors into a Chain where what passes between them outgrows a core's cache.
/// `is_wanted` is asked where there are some. The memory must then be planned again.
void form_chains(Program& program, const Target& target, const std::function<bool()>& is_wanted);

/// None unless `task` is an anchor whose kernel can be a part of another.
std::optional<Link> link_of(const Task& task, const Target& target);

/// Row `r` of a link's result needs the rows from `r * stride + first` to `r * stride + last` of
/// the link before, as far as they exist.
struct Reach {
  int64_t stride = 1;
  int64_t first = 0;
  int64_t last = 0;
};

/// Along `dimension`, for `reader`, an anchor among the stages of `task`. None if it reads `source`
/// in any other way.
std::optional<Reach> reach_of(const Task& task, const TiledReduction& reader, const Value& source,
                              int dimension);

}  // namespace ingot::cpu
