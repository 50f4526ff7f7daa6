#pragma once

#include "frontend/onnx/translation/operator_table.h"

// The rows of each file in this folder: ONNX Runtime's own operators, of the domain com.microsoft.
// Each means what ONNX Runtime's documentation says, and where that is silent, what it does on a
// CPU.
namespace ingot::microsoft {

Operators attention_operators();
Operators block_quantized_operators();
Operators fused_operators();
Operators group_query_attention_operators();
Operators integer_to_float_operators();
Operators normalization_operators();
Operators qlinear_operators();

}  // namespace ingot::microsoft
