#pragma once

#include <unordered_map>
#include <vector>

#include "runtime/cuda/device_model.h"

namespace ingot::engine::cuda {

/// The GPU's side of an executor: its memory, its stream, and a graph for each stretch of steps
/// that needs no decision by the host. The executor keeps the control flow, and holds a host mirror
/// of each buffer, which it brings up to date only where it looks. All but the destructor
/// needs a ContextScope.
class DeviceRun {
 public:
  /// `stream` may be null.
  DeviceRun(const Manifest& manifest, const DeviceModel& model, Handle stream);

  const Device& device() const { return model_.device(); }

  /// Throws unless `data` is the address of a GPU's memory, or there are no bytes.
  static void require_device_memory(const void* data, size_t bytes, const std::string& name);

  /// Copies from or to the caller's memory, which must stay until wait() or finish().
  void write(Address to, const void* from, size_t bytes, IngotMemory memory);
  void read(void* to, Address from, size_t bytes, IngotMemory memory) const;
  void wait() const { stream_.wait(); }
  /// The same on the way out of a failed run, whose own error matters more.
  void abandon() const noexcept;

  void start();
  /// Launches the graph that starts with `first`, if there is one. Returns the number
  /// of steps in it.
  size_t replay(const Step& first) const;
  /// Runs one step alone, and waits for it.
  void launch(const KernelStep& step);
  void copy(const CopyStep& step, size_t slot) const;
  /// Marks the end of the run's steps.
  void stop() const { run_timer_.stop(stream_); }
  /// Waits for all. Returns the first step that met an index out of range, or null.
  const KernelStep* finish();

  /// By the GPU's clock: the latest step that was launched alone or, after finish(), all steps.
  double seconds() const { return seconds_; }

 private:
  struct Stretch {
    Graph graph;
    size_t steps;
  };

  DevicePointer locate(Address address) const { return buffers_[address.buffer] + address.offset; }
  void find_faulting_steps(const std::vector<Step>& steps);
  void reserve_memory(const Manifest& manifest);
  bool needs_host(const Step& step) const;
  void record(const std::vector<Step>& steps);
  void enqueue(const KernelStep& step, const Stream& stream);

  const DeviceModel& model_;
  Stream stream_;
  EventTimer run_timer_;
  EventTimer step_timer_;
  double seconds_ = 0;
  Parameters parameters_;

  Owned<DevicePointer> arena_;
  /// Numbered as in Manifest.
  std::vector<DevicePointer> buffers_;
  DevicePointer scratch_ = 0;
  /// A word for each of `faulting_steps_`, and one more that no kernel writes.
  DevicePointer fault_words_ = 0;
  std::vector<const KernelStep*> faulting_steps_;
  std::vector<int32_t> faults_;

  std::unordered_map<const Step*, Stretch> stretches_;
};

}  // namespace ingot::engine::cuda
