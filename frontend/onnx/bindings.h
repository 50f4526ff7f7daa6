#pragma once

#include <map>
#include <string>
#include <vector>

#include "frontend/onnx/importer.h"

namespace ingot {

/// The shape of each input that is not bound to a constant.
using ShapeSet = std::map<std::string, Extents>;

/// Checks `bindings` against the model's `inputs`, and lists the distinct shape sets they give.
std::vector<ShapeSet> expand_bindings(const std::vector<Declaration>& inputs,
                                      const Bindings& bindings);

}  // namespace ingot
