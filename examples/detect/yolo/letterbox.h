// The earlier names of Ingot::vision.
#pragma once

#include <ingot/vision/letterbox.hpp>

namespace yolo {

using ingot::vision::ChannelOrder;
using ingot::vision::fill_letterbox;
using ingot::vision::Frame;
using ingot::vision::Letterbox;
using ingot::vision::Span;
using ingot::vision::split_into_planes;

}  // namespace yolo
