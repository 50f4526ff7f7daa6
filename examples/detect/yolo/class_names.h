// The earlier names of Ingot::vision.
#pragma once

#include <ingot/vision/class_names.hpp>

namespace yolo {

using ingot::vision::parse_class_names;

}  // namespace yolo
