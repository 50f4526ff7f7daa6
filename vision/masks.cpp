#include "ingot/vision/masks.hpp"

#include <algorithm>
#include <cmath>

namespace ingot::vision {
namespace {

/// Where some pixels of the frame fall among the prototypes' cells, along one side.
struct Sampling {
  Sampling(const Span& span, int first_pixel, int pixels, int cells) {
    for (int i = 0; i < pixels; ++i) {
      const float centre = span.to_input(first_pixel + i + 0.5F) * cells / span.input_size - 0.5F;
      const float position = std::clamp(centre, 0.F, cells - 1.F);
      if (i == 0) first_cell = static_cast<int>(position);
      before.push_back(static_cast<int>(position) - first_cell);
      weights.push_back(position - std::floor(position));
    }
    cell_count = std::min(before.back() + 2, cells - first_cell);
  }

  int after(int pixel) const { return std::min(before[pixel] + 1, cell_count - 1); }

  /// The cells that are needed.
  int first_cell = 0;
  int cell_count = 0;
  /// For each pixel: the cell before it, counted from the first, and the weight of the next.
  std::vector<int> before;
  std::vector<float> weights;
};

std::vector<float> weighted_sums(const Prototypes& prototypes, const float* coefficients,
                                 size_t stride, const Sampling& x, const Sampling& y) {
  std::vector<float> sums(static_cast<size_t>(x.cell_count) * y.cell_count);
  for (int p = 0; p < prototypes.count; ++p) {
    const float coefficient = coefficients[p * stride];
    for (int row = 0; row < y.cell_count; ++row) {
      const size_t line = static_cast<size_t>(p) * prototypes.height + y.first_cell + row;
      const float* from = prototypes.values + line * prototypes.width + x.first_cell;
      float* to = &sums[row * x.cell_count];
      for (int i = 0; i < x.cell_count; ++i) to[i] += coefficient * from[i];
    }
  }
  return sums;
}

int first_centre_from(float position) { return static_cast<int>(std::ceil(position - 0.5F)); }

float mix(float a, float b, float weight) { return a + (b - a) * weight; }

}  // namespace

Mask make_mask(const Prototypes& prototypes, const float* coefficients, size_t stride,
               const Box& box, const Letterbox& letterbox) {
  const int left = first_centre_from(box.left);
  const int top = first_centre_from(box.top);
  const int width = first_centre_from(box.right) - left;
  const int height = first_centre_from(box.bottom) - top;
  if (width <= 0 || height <= 0) return {left, top, 0, 0, {}};

  const Sampling x(letterbox.x, left, width, prototypes.width);
  const Sampling y(letterbox.y, top, height, prototypes.height);
  const std::vector<float> sums = weighted_sums(prototypes, coefficients, stride, x, y);

  // Widening the few rows of cells first leaves a plain loop for the many rows of pixels.
  std::vector<float> wide(static_cast<size_t>(y.cell_count) * width);
  for (int row = 0; row < y.cell_count; ++row) {
    const float* cells = &sums[row * x.cell_count];
    for (int i = 0; i < width; ++i) {
      wide[row * width + i] = mix(cells[x.before[i]], cells[x.after(i)], x.weights[i]);
    }
  }
  Mask mask{left, top, width, height, std::vector<uint8_t>(static_cast<size_t>(width) * height)};
  for (int row = 0; row < height; ++row) {
    const float* above = &wide[y.before[row] * width];
    const float* below = &wide[y.after(row) * width];
    const float weight = y.weights[row];
    uint8_t* to = &mask.pixels[static_cast<size_t>(row) * width];
    for (int i = 0; i < width; ++i) to[i] = mix(above[i], below[i], weight) > 0 ? 1 : 0;
  }
  return mask;
}

}  // namespace ingot::vision
