#pragma once

#include <optional>
#include <vector>

#include "runtime/cuda/device_kernel.h"
#include "runtime/loading/library.h"
#include "runtime/loading/manifest.h"

namespace ingot::engine::cuda {

/// A model's kernels and weights on a GPU, which all of its executors share. Immutable.
class DeviceModel {
 public:
  DeviceModel(const Manifest& manifest, const Library& library, Bytes parameters, int64_t ordinal);

  const Device& device() const { return device_; }
  DevicePointer parameters() const { return parameters_.get(); }
  /// None for a kernel that runs on the host.
  const std::optional<DeviceKernel>& kernel(size_t index) const { return kernels_[index]; }

 private:
  Device device_;
  std::vector<std::optional<DeviceKernel>> kernels_;
  Owned<DevicePointer> parameters_;
};

}  // namespace ingot::engine::cuda
