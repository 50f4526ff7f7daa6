#pragma once

#include <span>

#include "runtime/loading/manifest.h"

namespace ingot::engine {

/// Finds the sizes of a plan's dimensions from the shapes of its inputs. It allocates nothing.
class ShapeMatcher {
 public:
  /// Stands for a dimension that no input has decided yet.
  static constexpr int64_t kOpen = -1;

  /// `dimensions` has room for each of the plan's, and gets their sizes.
  ShapeMatcher(const Plan& plan, std::span<int64_t> dimensions);

  /// Whether input `index` can have `shape`, beside those that were taken before.
  bool take(size_t index, std::span<const int64_t> shape);
  /// Once no dimension is open: whether the sizes that follow from them are those of `shape`.
  bool agrees(size_t index, std::span<const int64_t> shape) const;

 private:
  const Plan& plan_;
  std::span<int64_t> dimensions_;
};

}  // namespace ingot::engine
