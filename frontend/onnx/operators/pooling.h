#pragma once

#include "frontend/onnx/translation/call.h"

namespace ingot {

/// Of a float32 or float64 `x`, with the attributes of an AveragePool.
Value average_pool(Call& call, TensorBuilder& b, const Value& x);
Value global_average_pool(TensorBuilder& b, const Value& x);

}  // namespace ingot
