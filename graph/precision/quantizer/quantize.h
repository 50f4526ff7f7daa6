#pragma once

#include <vector>

#include "graph/ir/graph.h"
#include "graph/precision/quantizer/quantization.h"

// Ingot's own quantiser. It takes a graph after optimize_graph(), where each node's output is a
// stored tensor, and writes it in the forms of quantized_forms.h. tools/calibration makes the
// choices. Each function throws UserError if `quantization` was made for another model.
namespace ingot {

/// Whether the model has 8-bit weights and rounds its own activations.
bool is_quantized_already(const Graph& graph);

/// Gives the float32 values of the outermost block distinct ASCII names, for a Quantization to use.
void make_names_distinct(Graph& graph);

Graph quantize(const Graph& graph, const Quantization& quantization);

/// The float graph, with other outputs: for each layer that is not to stay float, what it would
/// give if nothing else were quantised. Each output has the name of that layer's value.
Graph quantize_each_layer_alone(const Graph& graph, const Quantization& quantization);

}  // namespace ingot
