// The run of a plan's steps. binding.cpp has the caller's side, and states.cpp what lasts between
// runs.

#include "runtime/execution/executor.h"

#include <algorithm>
#include <cfenv>
#include <cstring>

#include "runtime/execution/boxes.h"
#include "runtime/platform/error.h"

namespace ingot::engine {
namespace {

constexpr int kMaxThreads = 4096;

int thread_count(const Device& device, int asked) {
  if (asked < 0 || asked > kMaxThreads) {
    fail(INGOT_ERROR_ARGUMENT, {"cannot run on ", std::to_string(asked), " threads; ask for 1 to ",
                                std::to_string(kMaxThreads), ", or 0 for the default"});
  }
  return asked > 0 ? asked : device.default_threads();
}

/// While it lives, the run can be cancelled, the workers stay awake and the floating-point mode is
/// the standard one.
class RunScope {
 public:
  RunScope(KernelHost& host, Cancellation& cancellation, Poll poll)
      : host_(host), cancellation_(cancellation) {
    std::fegetenv(&callers_mode_);
    std::fesetenv(FE_DFL_ENV);
    host_.expect_calls(true);
    cancellation_.begin_run(poll);
  }
  RunScope(const RunScope&) = delete;
  RunScope& operator=(const RunScope&) = delete;
  ~RunScope() {
    cancellation_.end_run();
    host_.expect_calls(false);
    std::fesetenv(&callers_mode_);
  }

 private:
  KernelHost& host_;
  Cancellation& cancellation_;
  std::fenv_t callers_mode_{};
};

}  // namespace

Executor::Executor(std::shared_ptr<const Model> model, int threads, bool pin_threads, void* stream)
    : model_(std::move(model)),
      workspace_(model_->image(), thread_count(model_->device(), threads), pin_threads),
      queue_(model_->device().make_queue(workspace_, stream)),
      inputs_(model_->manifest().plans[0].inputs.size()),
      outputs_(model_->manifest().plans[0].outputs.size()),
      loans_(model_->manifest().first_output() + outputs_.size()) {
  for (const Plan& plan : model_->manifest().plans) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      outputs_[i].shape.reserve(plan.outputs[i].shape.size());
      outputs_[i].next_shape.reserve(plan.outputs[i].shape.size());
    }
    for (size_t i = 0; i < inputs_.size(); ++i)
      inputs_[i].shape.reserve(plan.inputs[i].shape.size());
    dimensions_.resize(std::max(dimensions_.size(), plan.dimensions.size()));
  }
}

Executor::~Executor() {
  if (is_started_) queue_->abandon();
}

void Executor::run(StepObserver* observer, Poll poll) {
  const RunScope scope(workspace_.host(), cancellation_, poll);
  start_run(observer);
  wait();
}

void Executor::start() {
  const RunScope scope(workspace_.host(), cancellation_, {});
  start_run(nullptr);
}

void Executor::start_run(StepObserver* observer) {
  has_outputs_ = false;
  const Plan& plan = pick_plan();
  check_output_buffers(plan);
  latest_plan_ = &plan;
  observer_ = observer;
  try {
    enqueue_plan(plan);
  } catch (...) {
    queue_->abandon();
    throw;
  }
  is_started_ = true;
}

void Executor::wait() {
  is_started_ = false;
  try {
    queue_->finish();
    finish_outputs(*latest_plan_);
  } catch (...) {
    queue_->abandon();
    throw;
  }
  queue_->offer_device_memory({});
  has_outputs_ = true;
}

void Executor::enqueue_plan(const Plan& plan) {
  lend_buffers(plan);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const auto [data, memory] = inputs_[i].bound;
    if (data != nullptr) queue_->write(input_address(i), data, memory, inputs_[i].bytes);
  }
  prepare_states(plan);
  for (size_t d = 0; d < plan.dimensions.size(); ++d) {
    write(plan.dimensions[d].symbol, dimensions_[d] / plan.dimensions[d].step);
  }
  if (plan.seed) write(*plan.seed, next_seed_++);
  queue_->start();
  execute(plan.steps);
  queue_->stop();
  for (size_t i = 0; i < plan.given_outputs().size(); ++i) {
    const Port& port = plan.outputs[i];
    // One that lies at its bounds is packed in the workspace first.
    const Binding to =
        port.is_dense ? destination(i) : Binding{locate(output_address(i)), INGOT_MEMORY_HOST};
    queue_->read(to.data, to.memory, output_address(i), port.bytes_at(dimensions_));
  }
}

void Executor::fetch(Address address, size_t bytes) const {
  queue_->read(locate(address), INGOT_MEMORY_HOST, address, bytes);
  queue_->wait();
}

void Executor::send(Address address, size_t bytes) {
  queue_->write(address, locate(address), INGOT_MEMORY_HOST, bytes);
  queue_->wait();
}

void Executor::set_seed(uint64_t seed) {
  // An odd factor keeps the runs of neighbouring seeds far apart.
  next_seed_ = seed * 0xd1342543de82ef95;
}

Executor::Contents Executor::contents(const Argument& output) const {
  Contents result{nullptr, output.shape, output.strides};
  size_t span = 1;
  for (size_t d = 0; d < output.shape.size(); ++d) {
    result.shape[d] = true_size(output, d);
    if (!output.true_strides.empty()) result.strides[d] = evaluate(output.true_strides[d]);
    span = span > 0 && result.shape[d] > 0 ? span + ((result.shape[d] - 1) * result.strides[d]) : 0;
  }
  Address address = output.address;
  address.offset += evaluate(output.offset) * output.type.size;
  fetch(address, span * output.type.size);
  result.data = locate(address);
  return result;
}

void Executor::finish_outputs(const Plan& plan) {
  // Sizes may lie in outputs, so all are read before anything moves.
  for (size_t i = 0; i < outputs_.size(); ++i) {
    std::vector<int64_t>& shape = outputs_[i].shape;
    shape.resize(plan.outputs[i].shape.size());
    for (size_t d = 0; d < shape.size(); ++d) shape[d] = true_size(plan.outputs[i], d);
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Output& output = outputs_[i];
    const Port& port = plan.outputs[i];
    const Address address = output_address(i);
    const Binding to = destination(i);
    output.result = {to.data, output.shape.data(), static_cast<int32_t>(output.shape.size()),
                     port.type.code, to.memory};
    if (port.is_dense || i >= plan.given_outputs().size()) continue;
    std::byte* data = locate(address);
    copy_box(data, output.shape, data, port.shape, output.shape, port.type.size);
    const size_t bytes = bytes_in(output.shape, port.type.size);
    if (to.data == data) continue;
    send(address, bytes);
    queue_->read(to.data, to.memory, address, bytes);
    queue_->wait();
  }
}

IngotTensor Executor::output(size_t index) const {
  require_index(index, outputs_.size(), "output");
  if (!has_outputs_) fail(INGOT_ERROR_ARGUMENT, {"there are no outputs until a run succeeds"});
  return index < latest_plan_->given_outputs().size() ? outputs_[index].result : next_state(index);
}

template <typename T>
T Executor::read(Address address) const {
  T value{};
  fetch(address, sizeof value);
  std::memcpy(&value, locate(address), sizeof value);
  return value;
}

template <typename T>
void Executor::write(Address address, T value) {
  std::memcpy(locate(address), &value, sizeof value);
  send(address, sizeof value);
}

int64_t Executor::evaluate(const Formula& size) const {
  return size.evaluate([this](const Formula& leaf) {
    return leaf.kind == Formula::Kind::Stored ? read<int64_t>(leaf.address)
                                              : dimensions_[leaf.number];
  });
}

int64_t Executor::true_size(const View& view, size_t dimension) const {
  if (view.true_shape.empty()) return view.shape[dimension];
  const int64_t size = evaluate(view.true_shape[dimension]);
  if (size < 0 || size > view.shape[dimension]) {
    fail(INGOT_ERROR_RUN, {"'", view.name, "' has a size of ", std::to_string(size),
                           ", outside its bound of ", std::to_string(view.shape[dimension])});
  }
  return size;
}

void Executor::execute(const std::vector<Step>& steps) {
  for (size_t i = 0; i < steps.size();) {
    cancellation_.check();
    const size_t batched = observer_ == nullptr ? queue_->submit_batch(steps[i]) : 0;
    if (batched == 0) std::visit([this](const auto& action) { execute(action); }, steps[i].action);
    i += std::max<size_t>(batched, 1);
  }
}

void Executor::execute(const KernelStep& step) {
  if (observer_ != nullptr) observer_->before(step);
  queue_->call(step);
  if (observer_ != nullptr) observer_->after(step);
}

void Executor::execute(const CopyStep& step) {
  size_t slot = 0;
  if (step.slot) {
    slot = read<uint64_t>(*step.slot);
    if (slot >= step.slot_count) fail(INGOT_ERROR_RUN, {"a loop outgrew its output's buffer"});
  }
  queue_->copy({step.to.buffer, step.to.offset + (slot * step.bytes)}, step.from, step.bytes);
}

void Executor::execute(const IfStep& step) {
  execute(read<uint8_t>(step.condition) != 0 ? step.then_steps : step.else_steps);
}

void Executor::execute(const RequireStep& step) {
  if (read<uint8_t>(step.condition) != 0) return;
  fail(INGOT_ERROR_RUN, {"the run fails", origins_text(step.origins), ": ", step.message});
}

void Executor::execute(const LoopStep& step) {
  for (int64_t counter = 0;; ++counter) {
    // A body may be empty.
    cancellation_.check();
    write(step.counter, counter);
    if (counter >= read<int64_t>(step.trip_count) || read<uint8_t>(step.condition) == 0) return;
    if (counter >= step.max_iterations) {
      fail(INGOT_ERROR_RUN, {"the loop", origins_text(step.origins), " needs more than the ",
                             std::to_string(step.max_iterations),
                             " iterations that it was compiled for; raise --max-size"});
    }
    execute(step.body);
  }
}

}  // namespace ingot::engine
