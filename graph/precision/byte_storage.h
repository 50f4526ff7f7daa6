#pragma once

#include <optional>

#include "graph/ir/graph.h"

namespace ingot {

/// Makes a quantised graph compute on its integers, and keep them between nodes. Sums of products
/// become exact integer sums. Views, padding, max pools and concatenations move bytes, and other
/// readers dequantise for themselves. Every rounding of the model stays.
///
/// `byte_type` is what the device's contractions take as data. Without one, only sums that the
/// model itself has in int32 change. A block in which no sum does stays as it is. It runs before
/// fusion, which would hide the forms of quantized_forms.h.
void compute_on_bytes(Graph& graph, std::optional<DType> byte_type);

}  // namespace ingot
