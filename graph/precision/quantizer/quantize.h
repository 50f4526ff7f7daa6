#pragma once

#include <vector>

#include "graph/ir/graph.h"
#include "graph/precision/quantizer/quantization.h"

// Ingot's own quantiser. It takes a graph after optimize_graph(), where each node's output is a
// stored tensor, and writes it in the forms of quantized_forms.h. tools/calibration makes the
// choices. Each function throws UserError if `quantization` was made for another model.
namespace ingot {

Graph quantize(const Graph& graph, const Quantization& quantization);

/// The float graph, with other outputs: for each int8 layer outside If and Loop, what it would
/// give if nothing else were quantised. Each output has the name of that layer's value.
Graph quantize_each_layer_alone(const Graph& graph, const Quantization& quantization);

}  // namespace ingot
