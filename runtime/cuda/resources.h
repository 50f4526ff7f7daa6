#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "runtime/cuda/driver.h"

namespace ingot::engine::cuda {

struct DeviceProperties {
  std::string name;
  /// 86 for sm_86.
  int architecture = 0;
  int multiprocessors = 0;
  int max_threads_per_block = 0;
  int max_shared_memory_per_block = 0;
  int registers_per_block = 0;
  /// Whether it drives a display, which a long kernel freezes.
  bool has_watchdog = false;
};

/// Makes no context, so it is quick.
DeviceProperties describe_device(int64_t ordinal);

/// A GPU's primary context, which the process shares with the CUDA runtime and so with PyTorch.
/// What is made on it must go before it.
class Gpu {
 public:
  explicit Gpu(int64_t ordinal);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  const DeviceProperties& properties() const { return properties_; }
  Handle context() const { return context_; }

 private:
  DeviceProperties properties_;
  int device_ = 0;
  Handle context_ = nullptr;
};

/// Makes the GPU's context this thread's, and gives the caller's back afterwards. Everything
/// below needs one, except destructors.
class ContextScope {
 public:
  explicit ContextScope(const Gpu& gpu);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();
};

/// Makes driver calls in `context` where nothing can be thrown, or makes none if it cannot. They
/// fail only after a fault that was reported, in a child of fork(), or once the process is ending.
template <typename Calls>
void call_quietly(Handle context, const Calls& calls) noexcept {
  if (is_driver_inherited() || driver().push_context(context) != 0) return;
  calls();
  driver().pop_context(&context);
}

/// Owns something of the driver's.
template <typename T>
class Owned {
 public:
  Owned() = default;
  Owned(const Gpu& gpu, T value, Result (*release)(T))
      : context_(gpu.context()), value_(value), release_(release) {}
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(context_, other.context_);
    std::swap(value_, other.value_);
    std::swap(release_, other.release_);
    return *this;
  }
  ~Owned() {
    if (release_ != nullptr) call_quietly(context_, [this] { release_(value_); });
  }

  T get() const { return value_; }

 private:
  Handle context_ = nullptr;
  T value_{};
  Result (*release_)(T) = nullptr;
};

/// Aligned to 256 bytes, with any content. `purpose` names it in the message if it does not fit.
Owned<DevicePointer> allocate(const Gpu& gpu, size_t bytes, std::string_view purpose);

/// A queue of work. Host memory that it is given must stay until wait() returns.
class Stream {
 public:
  /// The caller's stream, or for null a new one, which keeps in order with the default stream.
  explicit Stream(const Gpu& gpu, Handle callers = nullptr, unsigned flags = 0);

  Handle get() const { return stream_; }
  void upload(DevicePointer to, const void* from, size_t bytes) const;
  void download(void* to, DevicePointer from, size_t bytes) const;
  void copy(DevicePointer to, DevicePointer from, size_t bytes) const;
  void fill(DevicePointer to, unsigned char value, size_t bytes) const;
  void wait() const;

 private:
  Owned<Handle> own_;
  Handle stream_;
};

/// Work that is recorded once and launched as a whole, which saves the cost of each launch.
class Graph {
 public:
  /// `record` may only put work into the stream that it is given, and into others that it forks
  /// from that one and joins again.
  Graph(const Gpu& gpu, const std::function<void(const Stream&)>& record);
  void launch(const Stream& stream) const;

 private:
  Owned<Handle> instance_;
};

/// A point in a stream's work, which other streams can wait for.
class Event {
 public:
  Event(const Gpu& gpu, const Stream& stream);
  void hold_up(const Stream& stream) const;

 private:
  Owned<Handle> event_;
};

/// Times work by the GPU's own clock.
class EventTimer {
 public:
  explicit EventTimer(const Gpu& gpu);
  void start(const Stream& stream) const;
  void stop(const Stream& stream) const;
  /// Once the stream has been waited for.
  double seconds() const;

 private:
  Owned<Handle> start_;
  Owned<Handle> stop_;
};

}  // namespace ingot::engine::cuda
