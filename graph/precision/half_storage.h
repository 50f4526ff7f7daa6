#pragma once

#include <functional>

#include "graph/analysis/patterns.h"

namespace ingot {

/// Stores in `type`, a half type, each float32 value that leads only to the operands of
/// contractions which round it anyway: those that `rounds` is true of. Arithmetic stays float32,
/// and so does every value that reaches a result, a softmax, a normalisation or another reduction
/// without passing through such a contraction.
void store_operands_as_half(Block& block, DType type,
                            const std::function<bool(const Contraction&)>& rounds);

/// Whether both operands are floats. An integer operand means that the sums are meant to be exact.
bool has_float_operands(const Contraction& contraction);

}  // namespace ingot
