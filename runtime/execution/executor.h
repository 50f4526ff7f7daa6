#pragma once

#include <memory>
#include <vector>

#include "runtime/device/workspace.h"
#include "runtime/execution/cancellation.h"
#include "runtime/loading/model.h"

namespace ingot::engine {

/// Sees each call of a kernel, on the thread that runs the executor.
class StepObserver {
 public:
  virtual ~StepObserver() = default;
  virtual void before(const KernelStep& step) = 0;
  virtual void after(const KernelStep& step) = 0;
};

/// Runs a model, one run at a time. It takes the caller's tensors and decides the control flow, and
/// gives the work to its device's Queue. ingot/runtime.h states each function's contract.
class Executor {
 public:
  /// 0 threads means the device's default.
  Executor(std::shared_ptr<const Model> model, int threads, bool pin_threads = false,
           void* stream = nullptr);

  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  const Model& model() const { return *model_; }
  int threads() const { return workspace_.host().threads(); }

  void set_input(size_t index, const IngotTensor& tensor);
  void bind_input(size_t index, const IngotTensor& tensor);
  void bind_output(size_t index, void* data, size_t bytes, IngotMemory memory);
  void keep_output_on_device(size_t index);
  void run(StepObserver* observer = nullptr, Poll poll = {});
  /// A run in two halves. Only cancel() may be called between them.
  void start();
  void wait();
  bool is_started() const { return is_started_; }
  /// The only function that is safe on any thread.
  bool cancel() { return cancellation_.request(); }
  IngotTensor output(size_t index) const;

  /// Here the states are also the last inputs and outputs, and a run leaves them as they were. So a
  /// tool can repeat one. This takes them on to the results of the latest run.
  void advance_states();
  void reset_states();
  IngotTensor state(size_t index);
  void set_state(size_t index, const IngotTensor& tensor);
  void truncate_states(const char* dimension, int64_t length);

  /// What the next run gives at most, for the inputs' shapes. Valid until the next call or run.
  IngotPort next_output(size_t index);
  void set_seed(uint64_t seed);

  /// For observers: where a place of the running plan is, and the value of one of its sizes.
  std::byte* locate(Address address) const { return workspace_.locate(address); }
  int64_t evaluate(const Formula& size) const;
  /// For observers: a step's output in host memory, even if it was computed on a GPU.
  struct Contents {
    std::byte* data;
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;
  };
  Contents contents(const Argument& output) const;

  /// The GPU's name, or nothing for a CPU.
  std::string device_name() const { return model_->device().name(); }
  /// By the GPU's own clock: the steps of the latest run or, for an observer, the step just done.
  /// Nothing for work on the host.
  std::optional<double> device_seconds() const { return queue_->seconds(); }

 private:
  /// The caller's buffer for an input or an output. Null while the executor's own serves.
  struct Binding {
    void* data = nullptr;
    IngotMemory memory = INGOT_MEMORY_HOST;
  };
  struct Input {
    bool is_set = false;
    std::vector<int64_t> shape;
    size_t bytes = 0;
    Binding bound;
    /// For a state that lies in its output's buffer: that port. Otherwise it is dense in its own.
    const Port* room = nullptr;
  };
  struct Output {
    Binding bound;
    /// Of the bound buffer.
    size_t capacity = 0;
    std::vector<int64_t> shape;
    std::vector<int64_t> next_shape;
    IngotTensor result{};
    /// Only tools ask for a state as an output.
    mutable std::vector<std::byte> copy;
  };

  static Address input_address(size_t index) { return {Manifest::kFirstInput + index}; }
  Address output_address(size_t index) const { return {model_->manifest().first_output() + index}; }
  /// Where the caller will find that output.
  Binding destination(size_t index) const;

  /// Throws unless some plan takes `tensor`. Returns its bytes.
  size_t check_input(size_t index, const IngotTensor& tensor);
  void note_input(size_t index, const IngotTensor& tensor, size_t bytes, Binding bound);
  /// Also finds the sizes of its dimensions.
  const Plan& pick_plan();
  int64_t true_size(const View& view, size_t dimension) const;
  void check_output_buffers(const Plan& plan) const;
  /// Offers the device those of the caller's buffers that kernels can use in place.
  void lend_buffers(const Plan& plan);
  void start_run(StepObserver* observer);
  void enqueue_plan(const Plan& plan);
  void finish_outputs(const Plan& plan);

  const Plan& first_plan() const { return model_->manifest().plans[0]; }
  /// The output that goes with a state's input.
  size_t output_of(size_t input) const { return outputs_.size() - inputs_.size() + input; }
  /// For the states that are not set. The dimensions that no input has decided get their lowest
  /// size.
  void choose_initial_shapes(const Plan& plan);
  void require_states_in_range();
  /// Leaves a state's elements dense in the host's copy of its input's buffer.
  void gather_state(size_t input);
  void prepare_states(const Plan& plan);
  IngotTensor next_state(size_t output) const;
  std::string growing_dimension() const;

  /// These bring the workspace up to date with the device, and the device with the workspace.
  void fetch(Address address, size_t bytes) const;
  void send(Address address, size_t bytes);

  template <typename T>
  T read(Address address) const;
  template <typename T>
  void write(Address address, T value);
  void execute(const std::vector<Step>& steps);
  void execute(const KernelStep& step);
  void execute(const CopyStep& step);
  void execute(const IfStep& step);
  void execute(const LoopStep& step);
  void execute(const RequireStep& step);

  std::shared_ptr<const Model> model_;
  Workspace workspace_;
  std::unique_ptr<Queue> queue_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  /// The sizes of the running plan's dimensions.
  std::vector<int64_t> dimensions_;
  /// Numbered as in Manifest.
  std::vector<void*> loans_;
  const Plan* latest_plan_ = nullptr;
  uint64_t next_seed_ = 0;
  Cancellation cancellation_;
  StepObserver* observer_ = nullptr;
  bool is_started_ = false;
  bool has_outputs_ = false;
};

/// Throws unless `index` is one of `count` things, each called `noun`.
void require_index(size_t index, size_t count, std::string_view noun);

}  // namespace ingot::engine
