#pragma once

#include <string>
#include <vector>

#include "graph/precision/quantizer/weight_rounding.h"

namespace ingot {

/// The body of `compute`, which is `layer`'s node, with int8 weights, a corrected bias, and `data`
/// in place of the layer's own. Throws UserError unless `checksum` is that of its weights.
Expr with_integer_weights(const Compute& compute, const Layer& layer, const std::string& checksum,
                          const Value& data, const std::vector<DataChannel>& channels);

}  // namespace ingot
