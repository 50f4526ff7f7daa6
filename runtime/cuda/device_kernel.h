#pragma once

#include <vector>

#include "ingot/cuda_abi.h"
#include "runtime/cuda/resources.h"

namespace ingot::engine::cuda {

/// A kernel of deploy_lib.so, loaded onto a device.
class DeviceKernel {
 public:
  /// Takes the image that suits the device best, and checks that each launch is within its limits.
  DeviceKernel(const Gpu& gpu, const IngotCudaKernel& packaged);

  bool can_fault() const { return can_fault_; }
  /// The fault word and the counters after it.
  size_t status_words() const { return status_words_; }

  /// `parameters` point to the addresses of the arguments, the scratch memory and the fault word.
  void launch(const Stream& stream, void** parameters) const;

 private:
  struct Launch {
    Handle function;
    unsigned blocks;
    unsigned threads;
    unsigned shared_bytes;
  };

  Owned<Handle> module_;
  std::vector<Launch> launches_;
  bool can_fault_;
  size_t status_words_;
};

/// Addresses, in the form that a launch takes.
class Parameters {
 public:
  explicit Parameters(size_t count) : values_(count) {
    for (DevicePointer& value : values_) pointers_.push_back(&value);
  }
  Parameters(Parameters&&) = default;

  DevicePointer& operator[](size_t position) { return values_[position]; }
  void** get() { return pointers_.data(); }

 private:
  std::vector<DevicePointer> values_;
  std::vector<void*> pointers_;
};

}  // namespace ingot::engine::cuda
