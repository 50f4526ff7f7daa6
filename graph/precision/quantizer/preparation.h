#pragma once

#include "graph/ir/graph.h"

namespace ingot {

/// Whether the model, as it was imported, has 8-bit weights and rounds its own activations.
bool is_quantized_already(const Graph& graph);

/// Gives all float32 values distinct ASCII names, for a Quantization to use.
void make_names_distinct(Graph& graph);

/// Lets the first and last layers of a half model read and write float32, as the others do.
void separate_half_casts(Graph& graph);

}  // namespace ingot
