#pragma once

#include "runtime/loading/library.h"
#include "runtime/loading/manifest.h"

namespace ingot::engine {

/// Packs the weights in `parameters`, on the calling thread, and returns the prepared memory.
Mapping prepare_weights(const Preparation& preparation, const Library& library, Bytes parameters);

}  // namespace ingot::engine
