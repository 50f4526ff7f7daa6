// The earlier names of Ingot::vision.
#pragma once

#include <ingot/vision/boxes.hpp>

#include "yolo/letterbox.h"

namespace yolo {

using ingot::vision::Box;
using ingot::vision::Candidate;
using ingot::vision::decode_final;
using ingot::vision::decode_raw;
using ingot::vision::intersection_over_union;
using ingot::vision::suppress;
using ingot::vision::to_frame;

}  // namespace yolo
