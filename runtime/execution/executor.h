#pragma once

#include <memory>
#include <vector>

#include "runtime/execution/kernel_host.h"
#include "runtime/loading/model.h"

namespace ingot::engine {

namespace cuda {
class DeviceRun;
}

/// Sees each call of a kernel, on the thread that runs the executor.
class StepObserver {
 public:
  virtual ~StepObserver() = default;
  virtual void before(const KernelStep& step) = 0;
  virtual void after(const KernelStep& step) = 0;
};

/// The memory and threads for one run at a time. ingot/runtime.h states each function's contract.
class Executor {
 public:
  /// 0 threads means default_threads().
  Executor(std::shared_ptr<const Model> model, int threads, bool pin_threads = false,
           void* stream = nullptr);
  ~Executor();

  const Model& model() const { return *model_; }
  int threads() const { return host_.threads(); }

  void set_input(size_t index, const IngotTensor& tensor);
  void bind_input(size_t index, const IngotTensor& tensor);
  void bind_output(size_t index, void* data, size_t bytes, IngotMemory memory);
  void run(StepObserver* observer = nullptr);
  IngotTensor output(size_t index) const;

  /// For observers: where a place of the running plan is, and a view's true size in a dimension.
  std::byte* locate(Address address) const { return buffers_[address.buffer] + address.offset; }
  int64_t true_size(const View& view, size_t dimension) const;
  /// For observers: a step's output in host memory, even if it was computed on a GPU.
  const std::byte* contents(const Argument& output) const;

  /// The GPU's name, or nothing for a CPU.
  std::string device_name() const;
  /// By the GPU's own clock: the steps of the latest run or, for an observer, the step just done.
  /// Nothing for work on the host.
  std::optional<double> device_seconds() const { return device_seconds_; }

 private:
  struct Input {
    Mapping own;
    /// A port of its shape, in any plan. Null until it is set.
    const Port* port = nullptr;
    /// For a GPU: what each run copies from.
    const void* bound = nullptr;
    IngotMemory memory = INGOT_MEMORY_HOST;
  };
  struct Output {
    Mapping own;
    size_t capacity = 0;
    std::vector<int64_t> shape;
    IngotTensor result{};
    /// The caller's buffer on the GPU, if it is bound to one.
    void* on_device = nullptr;
  };

  const Port& port_for(size_t index, const IngotTensor& tensor) const;
  const Plan& pick_plan() const;
  void check_output_buffers(const Plan& plan) const;
  void finish_outputs(const Plan& plan);
  void require_memory(IngotMemory memory, const void* data, const Port& port) const;
  void run_on_device(const Plan& plan);
  void call_on_host(const KernelStep& step);

  /// With a GPU, `buffers_` mirror its memory. These bring one side up to date with the other.
  void fetch(Address address, size_t bytes) const;
  void send(Address address, size_t bytes);

  template <typename T>
  T read(Address address) const;
  void execute(const std::vector<Step>& steps);
  void execute(const KernelStep& step);
  void execute(const CopyStep& step);
  void execute(const IfStep& step);
  void execute(const LoopStep& step);

  std::shared_ptr<const Model> model_;
  KernelHost host_;
  Mapping arena_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  /// Numbered as in Manifest.
  std::vector<std::byte*> buffers_;
  std::vector<void*> arguments_;
  std::unique_ptr<cuda::DeviceRun> device_;
  std::optional<double> device_seconds_;
  StepObserver* observer_ = nullptr;
  bool has_outputs_ = false;
};

/// Throws unless `index` is one of `count` things, each called `noun`.
void require_index(size_t index, size_t count, std::string_view noun);

}  // namespace ingot::engine
