#pragma once

#include <map>
#include <string>
#include <vector>

#include "frontend/onnx/importer.h"

namespace ingot {

/// Checks `bindings` against the model's `inputs`, and lists the distinct shape sets they give.
std::vector<ShapeSet> expand_bindings(const std::vector<Declaration>& inputs,
                                      const Bindings& bindings);

}  // namespace ingot
