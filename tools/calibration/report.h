#pragma once

#include <string>
#include <vector>

#include "tools/calibration/choices.h"
#include "tools/calibration/layer_costs.h"

// What the user is told about a quantised model.
namespace ingot {

/// How much of the model is int8, and which products stay float and why.
std::string describe_choices(const Graph& graph, const Choices& choices);

/// Each output's error on `held_out` samples, or if that is 0 on the only one.
std::string describe_errors(const std::vector<OutputPart>& parts, const OutputErrors& errors,
                            size_t held_out);

/// The first few of `costs`.
std::string describe_costs(const std::vector<OutputPart>& parts,
                           const std::vector<LayerCost>& costs);

}  // namespace ingot
