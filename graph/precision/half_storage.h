#pragma once

#include "graph/ir/graph.h"

namespace ingot {

/// Stores as float16 each float32 value that leads only to the operands of contractions, which
/// round it anyway. Arithmetic stays float32, and so does every value that reaches a result, a
/// softmax, a normalisation or another reduction without passing through a contraction.
void store_operands_as_half(Block& block);

}  // namespace ingot
