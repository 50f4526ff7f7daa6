#pragma once

#include <vector>

#include "runtime/cuda/resources.h"

namespace ingot::engine::cuda {

/// Copies between the host and a GPU through page-locked memory, which the GPU reads and writes
/// while the host goes on. What does not fit there goes directly, and may hold the host up.
class HostTransfers {
 public:
  /// With room for `bytes` and for `downloads` between two calls of deliver().
  HostTransfers(const Gpu& gpu, size_t bytes, size_t downloads);

  void upload(const Stream& stream, DevicePointer to, const void* from, size_t bytes);
  void download(const Stream& stream, void* to, DevicePointer from, size_t bytes);
  /// Once the stream has been waited for: completes the downloads.
  void deliver();
  /// The same after a failure, when nobody wants them.
  void discard() noexcept;

 private:
  struct Delivery {
    void* to;
    const std::byte* from;
    size_t bytes;
  };

  /// Null if there is no room.
  std::byte* take(size_t bytes);

  Owned<void*> memory_;
  size_t size_ = 0;
  size_t used_ = 0;
  std::vector<Delivery> deliveries_;
};

}  // namespace ingot::engine::cuda
