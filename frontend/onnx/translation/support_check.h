#pragma once

#include "frontend/onnx/file/model.h"

namespace ingot {

/// Refuses a model with operators, inputs or outputs that are not supported, listing them all.
void check_support(const file::Model& model);

}  // namespace ingot
