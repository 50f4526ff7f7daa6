// What `ingot detect` does with one photo.
#pragma once

#include <string>

#include "ingot/vision/detector.hpp"

namespace ingot::vision {

struct PhotoRequest {
  /// A JPEG or a PNG or, under any other extension, a frame of the detector's camera.
  std::string photo;
  /// If given, where the labelled photo goes.
  std::string output;
  Settings settings;
  bool with_mask_runs = false;
  /// How often to detect, for the median times.
  int runs = 1;
  /// To be reported with the other times.
  double load_milliseconds = 0;
};

/// The detections and each stage's time, as JSON. Throws std::runtime_error about a file.
std::string report_on_photo(Detector& detector, const PhotoRequest& request);

}  // namespace ingot::vision
