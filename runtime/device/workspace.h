#pragma once

#include <vector>

#include "runtime/device/host_image.h"
#include "runtime/execution/kernel_host.h"

namespace ingot::engine {

/// An executor's buffers and threads on the host, for one thread at a time.
///
/// The CPU computes in these buffers. For a device with memory of its own they are a mirror, which
/// is brought up to date only where the host looks. Pages that are never touched cost nothing.
class Workspace {
 public:
  /// `image` must outlive it. `threads` counts the caller.
  Workspace(const HostImage& image, int threads, bool pin_threads);

  std::byte* locate(Address address) const { return buffers_[address.buffer] + address.offset; }
  /// Puts the caller's memory in the place of an input's or an output's buffer. Null undoes that.
  void redirect(size_t buffer, void* data);

  /// Runs a kernel for the host on these buffers, and throws if it reports a fault.
  void call(const KernelStep& step);
  KernelHost& host() { return host_; }
  const KernelHost& host() const { return host_; }

 private:
  const HostImage& image_;
  KernelHost host_;
  /// Both are numbered as in Manifest.
  std::vector<Mapping> own_;
  std::vector<std::byte*> buffers_;
  std::vector<void*> arguments_;
};

/// The most that any plan needs of each buffer. The parameters, which are the model's, count as 0.
std::vector<size_t> buffer_sizes(const Manifest& manifest);

/// Such as " in conv (Conv), act (Relu)", for a message.
std::string origins_text(const std::vector<std::string>& origins);

[[noreturn]] void fail_on_index(const KernelStep& step);

}  // namespace ingot::engine
