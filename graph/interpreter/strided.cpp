#include "graph/interpreter/strided.h"

#include <algorithm>
#include <cstring>

#include "graph/ir/linear_form.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

template <typename T>
void copy_row(int64_t count, const std::byte* from, int64_t from_stride, std::byte* to,
              int64_t to_stride) {
  constexpr int64_t kSize = sizeof(T);
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_stride * kSize, from + i * from_stride * kSize, kSize);
  }
}

auto row_copier(int64_t element_size) {
  switch (element_size) {
    case 1: return copy_row<uint8_t>;
    case 2: return copy_row<uint16_t>;
    case 4: return copy_row<uint32_t>;
    default: return copy_row<uint64_t>;
  }
}

}  // namespace

bool is_in_range(const Expr& load) {
  const Extents& extents = load.source().extents();
  for (size_t dim = 0; dim < extents.size(); ++dim) {
    const Interval range = load.operand(dim).range();
    if (range.low < 0 || range.high >= extents[dim]) return false;
  }
  return true;
}

std::optional<StridedAccess> strided_access(const Expr& load, const std::vector<Axis>& axes) {
  if (!is_in_range(load)) return std::nullopt;
  const Extents& extents = load.source().extents();
  const LinearForm position(flatten(load.operands(), row_major_strides(extents)));
  StridedAccess access{position.constant(), Extents(axes.size(), 0)};
  for (const LinearForm::Term& term : position.terms()) {
    const auto axis = std::find_if(axes.begin(), axes.end(), [&](const Axis& candidate) {
      return candidate.variable == term.atom;
    });
    if (axis == axes.end() || axis->bound() > term.atom.range().high + 1) return std::nullopt;
    access.strides[axis - axes.begin()] = term.factor;
  }
  return access;
}

std::vector<int64_t> strided_positions(const Extents& extents, const Extents& strides) {
  std::vector<int64_t> positions = {0};
  for (size_t dim = 0; dim < extents.size(); ++dim) {
    std::vector<int64_t> refined;
    refined.reserve(positions.size() * extents[dim]);
    for (const int64_t start : positions) {
      for (int64_t i = 0; i < extents[dim]; ++i) refined.push_back(start + i * strides[dim]);
    }
    positions = std::move(refined);
  }
  return positions;
}

void copy_rows(const Tensor& from, std::span<const int64_t> starts, int64_t length, int64_t stride,
               const Tensor& to, int64_t first) {
  const int64_t size = size_of(from.dtype());
  const auto copy = row_copier(size);
  std::byte* next = to.data<std::byte>() + first * size;
  for (const int64_t start : starts) {
    copy(length, from.data<std::byte>() + start * size, stride, next, 1);
    next += length * size;
  }
}

void copy_box(const Extents& extents, const Tensor& from, const StridedAccess& source,
              const Tensor& to, const StridedAccess& destination) {
  if (product(extents) == 0) return;
  // Rows run along the last dimension that has more than one element.
  Extents rows = extents;
  while (!rows.empty() && rows.back() == 1) rows.pop_back();
  int64_t length = 1;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
  if (!rows.empty()) {
    length = rows.back();
    rows.pop_back();
    from_stride = source.strides[rows.size()];
    to_stride = destination.strides[rows.size()];
  }
  const int64_t size = size_of(from.dtype());
  const auto copy = row_copier(size);
  const std::vector<int64_t> sources = strided_positions(rows, source.strides);
  const std::vector<int64_t> destinations = strided_positions(rows, destination.strides);
  for (size_t row = 0; row < sources.size(); ++row) {
    copy(length, from.data<std::byte>() + (source.offset + sources[row]) * size, from_stride,
         to.data<std::byte>() + (destination.offset + destinations[row]) * size, to_stride);
  }
}

}  // namespace ingot
