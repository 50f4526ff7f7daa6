#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/ir/expr.h"

namespace ingot {

/// Element positions that are `offset` plus each index times its stride.
struct StridedAccess {
  int64_t offset = 0;
  Extents strides;
};

/// How `load` moves through its source along `axes`, if that is strided and provably in range.
std::optional<StridedAccess> strided_access(const Expr& load, const std::vector<Axis>& axes);

/// The position of each point of `extents`, in row-major order.
std::vector<int64_t> strided_positions(const Extents& extents, const Extents& strides);

/// Copies a box of `extents` between two tensors of one type.
void copy_box(const Extents& extents, const Tensor& from, const StridedAccess& source,
              const Tensor& to, const StridedAccess& destination);

}  // namespace ingot
