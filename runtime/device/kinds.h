#pragma once

#include "runtime/device/device.h"
#include "runtime/device/host_image.h"

namespace ingot::engine {

/// Puts a model on the device of that number, counted from 0. `image` outlives the result.
using DeviceOpener = std::unique_ptr<const Device> (*)(const HostImage& image, int64_t ordinal);

/// By the manifest's name for the kind of device. Throws if this runtime cannot drive it.
DeviceOpener opener_for(const std::string& kind);

}  // namespace ingot::engine
