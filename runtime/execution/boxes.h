#pragma once

#include <algorithm>
#include <cstring>
#include <span>

namespace ingot::engine {

using Sizes = std::span<const int64_t>;

inline size_t bytes_in(Sizes shape, size_t element) {
  for (const int64_t size : shape) element *= size;
  return element;
}

/// Copies the elements within `box` from one row-major array to another. They may start at the same
/// address if no size of `to_shape` is the larger.
inline void copy_box(std::byte* to, Sizes to_shape, const std::byte* from, Sizes from_shape,
                     Sizes box, size_t element) {
  if (bytes_in(box, element) == 0) return;
  if (box.empty() || (std::ranges::equal(box.subspan(1), to_shape.subspan(1)) &&
                      std::ranges::equal(box.subspan(1), from_shape.subspan(1)))) {
    if (to != from) std::memmove(to, from, bytes_in(box, element));
    return;
  }
  for (int64_t row = 0; row < box[0]; ++row) {
    copy_box(to + (row * bytes_in(to_shape.subspan(1), element)), to_shape.subspan(1),
             from + (row * bytes_in(from_shape.subspan(1), element)), from_shape.subspan(1),
             box.subspan(1), element);
  }
}

}  // namespace ingot::engine
