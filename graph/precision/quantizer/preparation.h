#pragma once

#include "graph/ir/graph.h"

namespace ingot {

/// Whether the model, as it was imported, has 8-bit weights and rounds its own activations.
bool is_quantized_already(const Graph& graph);

/// Gives all float32 values distinct ASCII names, for a Quantization to use.
void make_names_distinct(Graph& graph);

}  // namespace ingot
