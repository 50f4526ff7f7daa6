#pragma once

#include <unordered_map>
#include <vector>

#include "runtime/cuda/cuda_device.h"

namespace ingot::engine::cuda {

/// The GPU's side of an executor: its memory, its stream, and a graph for each stretch of steps
/// that needs no decision by the host. Graphs hold fixed addresses, so it declines the caller's
/// buffers. Each call enters the GPU's context, and gives the caller's back.
class CudaQueue final : public Queue {
 public:
  /// Needs a ContextScope. `stream` may be null.
  CudaQueue(const CudaDevice& device, Workspace& workspace, Handle stream);

  void require_reachable(const void* data, IngotMemory memory, const Port& port) const override;
  void write(Address to, const void* from, IngotMemory memory, size_t bytes) override;
  void read(void* to, IngotMemory memory, Address from, size_t bytes) override;
  void copy(Address to, Address from, size_t bytes) override;
  void wait() override;

  void start() override;
  size_t submit_batch(const Step& first) override;
  void call(const KernelStep& step) override;
  void stop() override;
  void finish() override;
  void abandon() noexcept override;
  std::optional<double> seconds() const override { return seconds_; }

 private:
  struct Batch {
    Graph graph;
    size_t steps;
  };

  DevicePointer locate(Address address) const { return buffers_[address.buffer] + address.offset; }
  void find_faulting_steps(const std::vector<Step>& steps);
  void reserve_memory();
  bool needs_host(const Step& step) const;
  void record(const std::vector<Step>& steps);
  void enqueue(const KernelStep& step, const Stream& stream);
  void call_on_host(const KernelStep& step);

  const CudaDevice& device_;
  Workspace& workspace_;
  Stream stream_;
  EventTimer run_timer_;
  EventTimer step_timer_;
  std::optional<double> seconds_;
  Parameters parameters_;

  Owned<DevicePointer> arena_;
  /// Numbered as in Manifest.
  std::vector<DevicePointer> buffers_;
  DevicePointer scratch_ = 0;
  /// A word for each of `faulting_steps_`, and one more that no kernel writes.
  DevicePointer fault_words_ = 0;
  std::vector<const KernelStep*> faulting_steps_;
  std::vector<int32_t> faults_;

  /// By their first steps.
  std::unordered_map<const Step*, Batch> batches_;
};

}  // namespace ingot::engine::cuda
