#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "runtime/cuda/cuda_device.h"
#include "runtime/cuda/host_transfers.h"

namespace ingot::engine::cuda {

/// The GPU's side of an executor: its memory, its stream, and a graph for each stretch of steps
/// that needs no decision by the host. Each call enters the GPU's context, and gives the caller's
/// back.
class CudaQueue final : public Queue {
 public:
  /// Needs a ContextScope. `stream` may be null.
  CudaQueue(const CudaDevice& device, Workspace& workspace, Handle stream);

  void require_reachable(const void* data, IngotMemory memory, const Port& port) const override;
  void offer_device_memory(std::span<void* const> loans) override;
  void* device_address(Address address) const override;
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

  /// Graphs hold fixed addresses, so each set of buffers has its own.
  struct Recording {
    /// Numbered as in Manifest.
    std::vector<DevicePointer> buffers;
    /// By their first steps.
    std::unordered_map<const Step*, Batch> batches;
  };

  DevicePointer locate(Address address) const {
    return recordings_[current_].buffers[address.buffer] + address.offset;
  }
  void assign_status_words(const std::vector<Step>& steps);
  std::vector<DevicePointer> reserve_memory();
  bool needs_host(const Step& step) const;
  void add_recording(std::vector<DevicePointer> buffers);
  void record(const std::vector<Step>& steps);
  void enqueue(const KernelStep& step, const Stream& stream, size_t lane);
  void call_on_host(const KernelStep& step);

  const CudaDevice& device_;
  Workspace& workspace_;
  Stream stream_;
  EventTimer run_timer_;
  EventTimer step_timer_;
  std::optional<double> seconds_;
  Parameters parameters_;

  Owned<DevicePointer> arena_;
  std::optional<HostTransfers> transfers_;
  /// Each lane of a graph has scratch memory of its own.
  size_t lanes_ = 1;
  size_t scratch_bytes_ = 0;
  DevicePointer scratch_ = 0;
  /// The fault words and counters, and where those of each step start that has any. The first word
  /// is for all other steps, and no kernel writes it.
  DevicePointer status_ = 0;
  std::vector<int32_t> status_copy_{0};
  std::unordered_map<const KernelStep*, size_t> first_words_;
  std::vector<const KernelStep*> faulting_steps_;

  /// The first has the executor's own buffers.
  std::vector<Recording> recordings_;
  size_t current_ = 0;
};

}  // namespace ingot::engine::cuda
