#pragma once

#include "runtime/device/device.h"
#include "runtime/device/host_image.h"

namespace ingot::engine::cpu {

/// The host's own processor. It runs each step at once, in the executor's workspace.
std::unique_ptr<const Device> open_device(const HostImage& image, int64_t ordinal);

}  // namespace ingot::engine::cpu
