#pragma once

#include <vector>

#include "graph/precision/quantizer/quantization.h"
#include "tools/calibration/float_model.h"
#include "tools/calibration/output_errors.h"

namespace ingot {

/// The outputs' errors when one layer is int8 and all others are float.
struct LayerCost {
  const Layer* layer;
  OutputErrors errors;
};

/// Measures that for each layer that `quantization` makes int8, by running the float model with the
/// layer's quantised result put in place of its own. It takes as many samples as time allows.
/// The costliest layer comes first.
std::vector<LayerCost> measure_layer_costs(const Graph& graph, const std::vector<Layer>& layers,
                                           const Quantization& quantization,
                                           const FloatModel& float_model,
                                           const std::vector<OutputPart>& parts,
                                           const SampleSet& samples, Reporter& reporter);

}  // namespace ingot
