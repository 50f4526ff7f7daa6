#pragma once

#include <optional>

#include "codegen/target/target.h"
#include "graph/tasks/task.h"

namespace ingot::cpu {

/// Whether only the data moves along that dimension of the anchor's output.
bool is_row(const TiledReduction& anchor, int dimension);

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

/// The ways to cut a Chain into bands, and what each is likely to cost.
class Bands {
 public:
  Bands(const Task& task, const Target& target);

  /// Of a band of the last link, the most promising first. There may be none.
  Extents heights() const;
  /// Whether the first of those is likely to beat one link after another.
  bool are_likely_to_pay() const;

  int64_t samples() const { return samples_; }
  int64_t height_of(size_t link) const;
  /// How the next link reads this one.
  const Reach& reach(size_t link) const { return reaches_[link]; }
  /// How many rows each link computes for `band` rows of the last.
  Extents rows_for(int64_t band) const;

 private:
  double estimate_cost(int64_t band) const;

  const Chain& chain_;
  const std::vector<Link>& links_;
  const Target& target_;
  int64_t samples_;
  std::vector<Reach> reaches_;
};

}  // namespace ingot::cpu
