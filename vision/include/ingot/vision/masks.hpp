#pragma once

#include <cstdint>
#include <vector>

#include "ingot/vision/boxes.hpp"

namespace ingot::vision {

/// A segmentation model's second output, [count][height][width], which covers its whole input.
struct Prototypes {
  const float* values = nullptr;
  int count = 0;
  int width = 0;
  int height = 0;
};

/// The frame's pixels whose centres are in an object's box, row by row: 1 where they show it.
struct Mask {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;
  std::vector<uint8_t> pixels;
};

/// The mask is where the prototypes, weighted by the object's coefficients and enlarged bilinearly,
/// sum to more than zero. The coefficients lie `stride` apart, and `box` is in the frame's pixels.
Mask make_mask(const Prototypes& prototypes, const float* coefficients, size_t stride,
               const Box& box, const Letterbox& letterbox);

}  // namespace ingot::vision
