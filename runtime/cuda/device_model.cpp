#include "runtime/cuda/device_model.h"

namespace ingot::engine::cuda {

DeviceModel::DeviceModel(const Manifest& manifest, const Library& library, Bytes parameters,
                         int64_t ordinal)
    : device_(ordinal) {
  const ContextScope scope(device_);
  for (const KernelInfo& info : manifest.kernels) {
    std::optional<DeviceKernel>& kernel = kernels_.emplace_back();
    if (!info.host_copies.empty()) continue;
    kernel.emplace(device_, *static_cast<const IngotCudaKernel*>(library.address(info.symbol)));
  }
  parameters_ = allocate(device_, parameters.size(), "the weights");
  const Stream stream(device_);
  stream.upload(parameters_.get(), parameters.data(), parameters.size());
  stream.wait();
}

}  // namespace ingot::engine::cuda
