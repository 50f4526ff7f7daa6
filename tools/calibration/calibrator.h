#pragma once

#include <string>
#include <utility>

#include "tools/calibration/choices.h"
#include "tools/calibration/samples.h"

namespace ingot {

/// Chooses ranges for an optimised graph, and keeps its costliest layers in float until no output's
/// error is above `max_error`. Returns the choices, and a report of the errors that are left.
std::pair<Choices, std::string> calibrate(const Graph& graph, const Samples& samples,
                                          double max_error, Reporter& reporter);

}  // namespace ingot
