#pragma once

#include <cstdint>
#include <string>

namespace ingot {

/// An ONNX file with the layers of the YOLO11n detector, for square images whose `side` is a
/// multiple of 32. Its weights are seeded noise: it does YOLO11n's work and detects nothing.
std::string make_yolo11n(int64_t side);

}  // namespace ingot
