#pragma once

#include <array>
#include <vector>

#include "ingot/vision/boxes.hpp"

namespace ingot::vision {

struct Point {
  float x = 0;
  float y = 0;
};

/// A rectangle around its centre, turned clockwise by `angle` radians.
struct OrientedBox {
  float x = 0;
  float y = 0;
  float width = 0;
  float height = 0;
  float angle = 0;

  /// In order round it.
  std::array<Point, 4> corners() const;
  /// The upright box around it.
  Box bounds() const;
};

/// From 0 to 1, by the Hellinger distance between the normal distributions that have the boxes'
/// centres and spreads (Llerena and others, "Gaussian bounding boxes", 2021).
float probabilistic_overlap(const OrientedBox& a, const OrientedBox& b);

/// The positions of up to `most` of `candidates`, which come best first and have those `boxes`. As
/// in Ultralytics' predictions, a box is dropped if any better one of its class overlaps it by more
/// than `overlap`, even one that is dropped too.
std::vector<size_t> suppress_oriented(const std::vector<Candidate>& candidates,
                                      const std::vector<OrientedBox>& boxes, float overlap,
                                      size_t most);

}  // namespace ingot::vision
