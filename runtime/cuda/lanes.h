#pragma once

#include <functional>
#include <span>

#include "runtime/cuda/resources.h"
#include "runtime/loading/manifest.h"

namespace ingot::engine::cuda {

/// Puts one step into a stream. Steps of one lane never run at the same time.
using EnqueueStep = std::function<void(const Step& step, const Stream& stream, size_t lane)>;

/// A graph of calls and copies in up to `lanes` chains. Beyond those, a step waits only for earlier
/// ones that touch its memory.
Graph record_in_lanes(const Gpu& gpu, const Manifest& manifest, std::span<const Step> steps,
                      size_t lanes, const EnqueueStep& enqueue);

}  // namespace ingot::engine::cuda
