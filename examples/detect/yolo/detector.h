// The earlier names of Ingot::vision, whose Detection has more members than this one.
#pragma once

#include <ingot/vision/detector.hpp>
#include <utility>

#include "yolo/masks.h"

namespace yolo {

using ingot::vision::Settings;
using ingot::vision::StageTimes;

struct Detection {
  Box box;
  float score = 0;
  int class_id = 0;
  Mask mask;
};

class Detector : public ingot::vision::Detector {
 public:
  using ingot::vision::Detector::Detector;

  std::vector<Detection> detect(const Frame& frame, const Settings& settings = {}) {
    std::vector<Detection> all;
    for (ingot::vision::Detection& found : ingot::vision::Detector::detect(frame, settings)) {
      all.push_back({found.box, found.score, found.class_id, std::move(found.mask)});
    }
    return all;
  }
};

}  // namespace yolo
