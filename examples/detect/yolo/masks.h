// The earlier names of Ingot::vision.
#pragma once

#include <ingot/vision/masks.hpp>

#include "yolo/boxes.h"

namespace yolo {

using ingot::vision::make_mask;
using ingot::vision::Mask;
using ingot::vision::Prototypes;

}  // namespace yolo
