#pragma once

#include <string>

#include "graph/precision/quantizer/quantization.h"

namespace ingot {

/// What the file is called beside the three files.
inline constexpr const char* kCalibrationFile = "calibration.json";

/// Every number reads back as the same float.
std::string calibration_text(const Quantization& quantization);

/// Throws UserError.
Quantization read_calibration(const std::string& path);

}  // namespace ingot
