#include "runtime/cuda/cuda_device.h"

#include "runtime/cuda/cuda_queue.h"

namespace ingot::engine::cuda {

CudaDevice::CudaDevice(const HostImage& image, int64_t ordinal)
    : manifest_(image.manifest), gpu_(ordinal) {
  const ContextScope context(gpu_);
  kernels_.resize(manifest_.kernels.size());
  for (size_t i = 0; i < kernels_.size(); ++i) {
    if (!manifest_.kernels[i].host_copies.empty()) continue;
    kernels_[i].emplace(gpu_, *static_cast<const IngotCudaKernel*>(image.symbols[i]));
  }
  parameters_ = allocate(gpu_, image.parameters.size(), "the weights");
  const Stream stream(gpu_);
  stream.upload(parameters_.get(), image.parameters.data(), image.parameters.size());
  stream.wait();
}

std::unique_ptr<Queue> CudaDevice::make_queue(Workspace& workspace, void* stream) const {
  const ContextScope context(gpu_);
  return std::make_unique<CudaQueue>(*this, workspace, stream);
}

std::unique_ptr<const Device> open_device(const HostImage& image, int64_t ordinal) {
  return std::make_unique<CudaDevice>(image, ordinal);
}

}  // namespace ingot::engine::cuda
