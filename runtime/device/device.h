#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "runtime/loading/manifest.h"

// All that a model and an executor know of the hardware. cpu/ and cuda/ each implement it, and
// kinds.cpp lists them.
namespace ingot::engine {

class Workspace;

/// Does the work of one executor, in the order in which it is given.
///
/// The executor owns it and calls it from one thread at a time, not always the same. Its Device and
/// its Workspace outlive it. A call allocates nothing unless it throws.
///
/// A device with memory of its own may only queue the work. The caller's memory that it was given
/// must then stay as it is until wait(), finish() or abandon() returns. A device that does all its
/// work at once keeps the functions' empty defaults.
class Queue {
 public:
  Queue() = default;
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  virtual ~Queue() = default;

  // ---- Memory. An Address is a place on the device. ----

  /// Throws unless it can reach `data`, which the caller gave for `port` and says is in `memory`.
  virtual void require_reachable(const void* data, IngotMemory memory, const Port& port) const = 0;
  /// Offers the caller's data as an input's buffer, until the next offer. Null takes it back.
  /// A device that accepts never writes it, and one that declines gets it by write().
  virtual void offer_input(size_t /*buffer*/, const void* /*data*/) {}
  /// Offers the caller's memory on the device as whole buffers, until the next offer. `loans` is
  /// numbered as in Manifest, with null where there is none, or is empty. A device may decline.
  /// Unlike the other calls, it may allocate when it meets new addresses.
  virtual void offer_device_memory(std::span<void* const> /*loans*/) {}
  /// Where a place lies in the device's own memory. Null if it has none.
  virtual void* device_address(Address /*address*/) const { return nullptr; }
  /// These three do nothing where both ends are the same memory.
  virtual void write(Address to, const void* from, IngotMemory memory, size_t bytes) = 0;
  virtual void read(void* to, IngotMemory memory, Address from, size_t bytes) = 0;
  virtual void copy(Address to, Address from, size_t bytes) = 0;
  virtual void wait() {}

  // ---- A run: start(), its steps, stop(), the reads of its outputs, and finish(). ----

  virtual void start() {}
  /// Queues `first` and the steps after it as one batch, if it has prepared one that starts there.
  /// Returns the number of steps in it.
  virtual size_t submit_batch(const Step& /*first*/) { return 0; }
  /// Runs one kernel, and waits for it. Its fault is thrown here or by finish().
  virtual void call(const KernelStep& step) = 0;
  virtual void stop() {}
  virtual void finish() {}
  /// Waits on the way out of a failed run, whose own error matters more than any that it meets.
  virtual void abandon() noexcept {}

  /// By the device's own clock, if it has one: the latest call() or, after finish(), the time from
  /// start() to stop().
  virtual std::optional<double> seconds() const { return std::nullopt; }
};

/// A processor or a GPU that holds one model's kernels and weights.
///
/// The Model owns it. It is immutable, so any threads may use it at once.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  /// As its maker calls it. Empty for the host's own processor.
  virtual std::string name() const = 0;
  /// How many of the host's threads an executor gets unless it asks for a number.
  virtual int default_threads() const = 0;
  /// Reserves all that runs need. `stream` is IngotExecutorOptions::stream.
  virtual std::unique_ptr<Queue> make_queue(Workspace& workspace, void* stream) const = 0;
};

}  // namespace ingot::engine
