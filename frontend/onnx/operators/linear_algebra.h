#pragma once

#include "frontend/onnx/translation/call.h"

namespace ingot {

/// The result of a Gemm with the inputs and attributes of `call`, in the accumulator type.
Value gemm(Call& call, TensorBuilder& b);

}  // namespace ingot
