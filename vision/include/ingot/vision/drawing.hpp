#pragma once

#include <vector>

#include "ingot/vision/detector.hpp"
#include "ingot/vision/photo.hpp"

namespace ingot::vision {

/// Tints each mask, marks visible keypoints, and frames each box with its class and score, in a
/// colour of its class.
void draw_detections(Photo& photo, const std::vector<Detection>& detections,
                     const Detector& detector);

}  // namespace ingot::vision
