#pragma once

#include <cstdint>

#include "runtime/platform/memory.h"

namespace ingot::engine {

/// XXH64 with seed 0.
uint64_t xxh64(Bytes bytes);

}  // namespace ingot::engine
