#pragma once

#include "runtime/loading/json.h"
#include "runtime/loading/manifest.h"

namespace ingot::engine {

/// Reads the plans of `level` into `manifest`, which already has its levels, files and kernels, and
/// checks that each address lies within its buffer.
void read_plans(const Json& metadata, const Json& level, Manifest& manifest);

}  // namespace ingot::engine
