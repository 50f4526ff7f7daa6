#pragma once

#include <fmt/format.h>

#include <string>

#include "frontend/common/limits.h"
#include "graph/ir/sizes.h"
#include "ingot/compiler.hpp"
#include "support/error.h"

namespace ingot {

/// Such as "32..1280:32", or "3".
inline std::string to_string(const SizeRange& range) {
  if (range.low == range.high) return std::to_string(range.low);
  return fmt::format("{}..{}{}", range.low, range.high,
                     range.step > 1 ? fmt::format(":{}", range.step) : "");
}

/// A dimension that takes the sizes of `range`, with a new symbol unless there is only one.
/// Schedules are chosen for the nearest to `typical`.
inline Dim ranged_dim(const std::string& name, const SizeRange& range, int64_t typical) {
  const auto [low, high, step] = range;
  if (high > kMaxElements)
    refuse("{} has a size of {}, which is past the limit of {}.", name, high, kMaxElements);
  if (low < 0 || low > high || step < 1 || (high - low) % step != 0) {
    refuse(
        "the range {}..{}:{} of {} is not valid. Its step must lead from its low end to its high "
        "one.",
        low, high, step, name);
  }
  if (low == high) return low;
  const Expr steps =
      symbol(Value(name, DType::Int64, {}), {low / step, high / step}, typical / step);
  return {high, steps * step + low % step};
}

}  // namespace ingot
