// The earlier names of Ingot::vision.
#pragma once

#include <ingot/vision/half.hpp>

namespace yolo {

using ingot::vision::from_half;
using ingot::vision::kHalfExponentGap;
using ingot::vision::to_half;

}  // namespace yolo
