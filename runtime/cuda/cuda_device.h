#pragma once

#include <optional>
#include <vector>

#include "runtime/cuda/device_kernel.h"
#include "runtime/device/device.h"
#include "runtime/device/host_image.h"

namespace ingot::engine::cuda {

/// A GPU with a model's kernels and weights, which all of the model's executors share.
class CudaDevice final : public Device {
 public:
  CudaDevice(const HostImage& image, int64_t ordinal);

  std::string name() const override { return gpu_.properties().name; }
  /// A GPU leaves too little to its host to keep workers awake for.
  int default_threads() const override { return 1; }
  std::unique_ptr<Queue> make_queue(Workspace& workspace, void* stream) const override;

  const Manifest& manifest() const { return manifest_; }
  const Gpu& gpu() const { return gpu_; }
  DevicePointer parameters() const { return parameters_.get(); }
  /// None for a kernel that runs on the host.
  const std::optional<DeviceKernel>& kernel(size_t index) const { return kernels_[index]; }

 private:
  const Manifest& manifest_;
  Gpu gpu_;
  std::vector<std::optional<DeviceKernel>> kernels_;
  Owned<DevicePointer> parameters_;
};

std::unique_ptr<const Device> open_device(const HostImage& image, int64_t ordinal);

}  // namespace ingot::engine::cuda
