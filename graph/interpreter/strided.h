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

/// Whether the ranges of its indices prove that `load` stays within its source.
bool is_in_range(const Expr& load);

/// How `load` moves through its source along `axes`, if that is strided and provably in range.
std::optional<StridedAccess> strided_access(const Expr& load, const std::vector<Axis>& axes);

/// The position of each point of `extents`, in row-major order.
std::vector<int64_t> strided_positions(const Extents& extents, const Extents& strides);

/// Copies a row of `length` elements, `stride` apart, from each of `starts`. The rows follow each
/// other in `to`, from the position `first`.
void copy_rows(const Tensor& from, std::span<const int64_t> starts, int64_t length, int64_t stride,
               const Tensor& to, int64_t first);

/// Copies a box of `extents` between two tensors of one type.
void copy_box(const Extents& extents, const Tensor& from, const StridedAccess& source,
              const Tensor& to, const StridedAccess& destination);

}  // namespace ingot
