// An executor's memory, and the run of a plan's steps. binding.cpp has the caller's side.

#include "runtime/execution/executor.h"

#include <algorithm>
#include <cfenv>
#include <cstring>

#include "runtime/cuda/device_run.h"
#include "runtime/platform/cpu.h"
#include "runtime/platform/error.h"

namespace ingot::engine {
namespace {

constexpr int kMaxThreads = 4096;

KernelHost::Options host_options(const Manifest& manifest, int threads, bool pin_threads) {
  if (threads < 0 || threads > kMaxThreads) {
    fail(INGOT_ERROR_ARGUMENT,
         {"cannot run on ", std::to_string(threads), " threads; ask for 1 to ",
          std::to_string(kMaxThreads), ", or 0 for the default"});
  }
  // A GPU leaves too little to its host to keep workers awake for.
  if (threads == 0 && manifest.device != "cpu") threads = 1;
  KernelHost::Options options{.threads = threads == 0 ? default_threads() : threads,
                              .pin_threads = pin_threads};
  for (const KernelInfo& kernel : manifest.kernels) {
    options.shared_scratch_bytes =
        std::max(options.shared_scratch_bytes, kernel.shared_scratch_bytes);
    options.thread_scratch_bytes =
        std::max(options.thread_scratch_bytes, kernel.thread_scratch_bytes);
  }
  return options;
}

template <typename Size>
size_t largest(const std::vector<Plan>& plans, const Size& size_in) {
  size_t most = 0;
  for (const Plan& plan : plans) most = std::max(most, size_in(plan));
  return most;
}

/// Keeps the workers awake and the floating-point mode standard, and undoes both.
class RunScope {
 public:
  explicit RunScope(KernelHost& host) : host_(host) {
    std::fegetenv(&callers_mode_);
    std::fesetenv(FE_DFL_ENV);
    host_.expect_calls(true);
  }
  RunScope(const RunScope&) = delete;
  RunScope& operator=(const RunScope&) = delete;
  ~RunScope() {
    host_.expect_calls(false);
    std::fesetenv(&callers_mode_);
  }

 private:
  KernelHost& host_;
  std::fenv_t callers_mode_{};
};

std::string source_of(const std::vector<std::string>& origins) {
  std::string text;
  for (const std::string& origin : origins) text += (text.empty() ? " in " : ", ") + origin;
  return text;
}

[[noreturn]] void fail_on_index(const KernelStep& step) {
  fail(INGOT_ERROR_RUN,
       {"an index is out of range", source_of(step.origins), "; check the inputs' values"});
}

/// Moves the elements within `sizes` of an array laid out at `bounds` together, to `to`, which is
/// not after `from`. `bytes` is the size at the bounds. Returns the end of what it wrote.
std::byte* pack(std::byte* to, const std::byte* from, size_t bytes, std::span<const int64_t> sizes,
                std::span<const int64_t> bounds) {
  if (bytes == 0 || std::equal(sizes.begin(), sizes.end(), bounds.begin())) {
    if (to != from) std::memmove(to, from, bytes);
    return to + bytes;
  }
  const size_t row_bytes = bytes / bounds[0];
  if (std::equal(sizes.begin() + 1, sizes.end(), bounds.begin() + 1)) {
    return pack(to, from, row_bytes * sizes[0], {}, {});
  }
  for (int64_t row = 0; row < sizes[0]; ++row) {
    to = pack(to, from + (row * row_bytes), row_bytes, sizes.subspan(1), bounds.subspan(1));
  }
  return to;
}

}  // namespace

Executor::Executor(std::shared_ptr<const Model> model, int threads, bool pin_threads, void* stream)
    : model_(std::move(model)),
      host_(host_options(model_->manifest(), threads, pin_threads)),
      arguments_(model_->manifest().max_arguments) {
  const std::vector<Plan>& plans = model_->manifest().plans;
  arena_ = Mapping(largest(plans, [](const Plan& plan) { return plan.arena_bytes; }));
  // The manifest's reader makes sure that no step writes to the parameters.
  buffers_ = {arena_.data(), const_cast<std::byte*>(model_->parameters())};
  for (size_t i = 0; i < plans[0].inputs.size(); ++i) {
    const size_t bytes = largest(plans, [&](const Plan& plan) { return plan.inputs[i].bytes; });
    buffers_.push_back(inputs_.emplace_back(Input{Mapping(bytes)}).own.data());
  }
  for (size_t i = 0; i < plans[0].outputs.size(); ++i) {
    const size_t bytes = largest(plans, [&](const Plan& plan) { return plan.outputs[i].bytes; });
    Output& output = outputs_.emplace_back(Output{Mapping(bytes), bytes});
    output.shape.reserve(
        largest(plans, [&](const Plan& plan) { return plan.outputs[i].shape.size(); }));
    buffers_.push_back(output.own.data());
  }
  if (const cuda::DeviceModel* on_device = model_->on_device()) {
    const cuda::ContextScope context(on_device->device());
    device_ = std::make_unique<cuda::DeviceRun>(model_->manifest(), *on_device, stream);
  } else if (stream != nullptr) {
    fail(INGOT_ERROR_ARGUMENT, {"a model for the CPU takes no stream"});
  }
}

Executor::~Executor() = default;

std::string Executor::device_name() const {
  return device_ ? device_->device().properties().name : "";
}

void Executor::run(StepObserver* observer) {
  has_outputs_ = false;
  const Plan& plan = pick_plan();
  check_output_buffers(plan);
  observer_ = observer;
  const RunScope scope(host_);
  if (device_) {
    run_on_device(plan);
  } else {
    execute(plan.steps);
    finish_outputs(plan);
  }
  has_outputs_ = true;
}

// Graphs hold the addresses of the GPU's arena, so the caller's buffers are copied in and out.
void Executor::run_on_device(const Plan& plan) {
  const cuda::ContextScope context(device_->device());
  const size_t first_output = model_->manifest().first_output();
  try {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Input& input = inputs_[i];
      if (input.bound == nullptr) continue;
      device_->write({Manifest::kFirstInput + i}, input.bound, plan.inputs[i].bytes, input.memory);
    }
    device_->start();
    execute(plan.steps);
    device_->stop();
    for (size_t i = 0; i < outputs_.size(); ++i) {
      // One whose size depends on data is packed on the host.
      const bool stays = outputs_[i].on_device != nullptr && plan.outputs[i].sizes.empty();
      device_->read(stays ? outputs_[i].on_device : buffers_[first_output + i], {first_output + i},
                    plan.outputs[i].bytes, stays ? INGOT_MEMORY_CUDA : INGOT_MEMORY_HOST);
    }
    if (const KernelStep* step = device_->finish()) fail_on_index(*step);
    device_seconds_ = device_->seconds();
    finish_outputs(plan);
  } catch (...) {
    device_->abandon();
    throw;
  }
}

void Executor::fetch(Address address, size_t bytes) const {
  if (!device_ || address.buffer == Manifest::kParameters) return;
  device_->read(locate(address), address, bytes, INGOT_MEMORY_HOST);
  device_->wait();
}

void Executor::send(Address address, size_t bytes) {
  if (!device_) return;
  device_->write(address, locate(address), bytes, INGOT_MEMORY_HOST);
  device_->wait();
}

const std::byte* Executor::contents(const Argument& output) const {
  size_t span = 1;
  for (size_t d = 0; d < output.shape.size() && span > 0; ++d) {
    span = output.shape[d] > 0 ? span + ((output.shape[d] - 1) * output.strides[d]) : 0;
  }
  fetch(output.address, span * output.type.size);
  return locate(output.address);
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
    std::byte* data = buffers_[model_->manifest().first_output() + i];
    pack(data, data, port.bytes, output.shape, port.shape);
    output.result = {data, output.shape.data(), static_cast<int32_t>(output.shape.size()),
                     port.type.code, INGOT_MEMORY_HOST};
    if (output.on_device == nullptr) continue;
    output.result.data = output.on_device;
    output.result.memory = INGOT_MEMORY_CUDA;
    if (port.sizes.empty()) continue;
    const Address place{model_->manifest().first_output() + i};
    send(place, port.bytes);
    device_->read(output.on_device, place, port.bytes, INGOT_MEMORY_CUDA);
    device_->wait();
  }
}

IngotTensor Executor::output(size_t index) const {
  require_index(index, outputs_.size(), "output");
  if (!has_outputs_) fail(INGOT_ERROR_ARGUMENT, {"there are no outputs until a run succeeds"});
  return outputs_[index].result;
}

template <typename T>
T Executor::read(Address address) const {
  T value{};
  fetch(address, sizeof value);
  std::memcpy(&value, locate(address), sizeof value);
  return value;
}

int64_t Executor::true_size(const View& view, size_t dimension) const {
  const std::optional<Address> address = view.sizes.empty() ? std::nullopt : view.sizes[dimension];
  if (!address) return view.shape[dimension];
  const auto size = read<int64_t>(*address);
  if (size < 0 || size > view.shape[dimension]) {
    fail(INGOT_ERROR_RUN, {"'", view.name, "' has a size of ", std::to_string(size),
                           ", outside its bound of ", std::to_string(view.shape[dimension])});
  }
  return size;
}

void Executor::execute(const std::vector<Step>& steps) {
  for (size_t i = 0; i < steps.size();) {
    const size_t replayed = device_ && observer_ == nullptr ? device_->replay(steps[i]) : 0;
    if (replayed == 0) std::visit([this](const auto& action) { execute(action); }, steps[i].action);
    i += std::max<size_t>(replayed, 1);
  }
}

void Executor::execute(const KernelStep& step) {
  if (observer_ != nullptr) observer_->before(step);
  if (device_ && model_->manifest().kernels[step.kernel].host_copies.empty()) {
    device_->launch(step);
    device_seconds_ = device_->seconds();
  } else {
    call_on_host(step);
    device_seconds_.reset();
  }
  if (observer_ != nullptr) observer_->after(step);
}

void Executor::call_on_host(const KernelStep& step) {
  const std::vector<size_t>& copies = model_->manifest().kernels[step.kernel].host_copies;
  const size_t inputs = step.addresses.size() - step.outputs.size();
  for (size_t i = 0; i < std::min(inputs, copies.size()); ++i) fetch(step.addresses[i], copies[i]);
  for (size_t i = 0; i < step.addresses.size(); ++i) arguments_[i] = locate(step.addresses[i]);
  if (host_.call(model_->kernel(step.kernel), arguments_.data()) != INGOT_FAULT_NONE) {
    fail_on_index(step);
  }
  for (size_t i = inputs; i < copies.size(); ++i) send(step.addresses[i], copies[i]);
}

void Executor::execute(const CopyStep& step) {
  size_t slot = 0;
  if (step.slot) {
    slot = read<uint64_t>(*step.slot);
    if (slot >= step.slot_count) fail(INGOT_ERROR_RUN, {"a loop outgrew its output's buffer"});
  }
  if (device_) {
    device_->copy(step, slot);
  } else {
    std::memmove(locate(step.to) + (slot * step.bytes), locate(step.from), step.bytes);
  }
}

void Executor::execute(const IfStep& step) {
  execute(read<uint8_t>(step.condition) != 0 ? step.then_steps : step.else_steps);
}

void Executor::execute(const LoopStep& step) {
  for (int64_t counter = 0;; ++counter) {
    std::memcpy(locate(step.counter), &counter, sizeof counter);
    send(step.counter, sizeof counter);
    if (counter >= read<int64_t>(step.trip_count) || read<uint8_t>(step.condition) == 0) return;
    if (counter >= step.max_iterations) {
      fail(INGOT_ERROR_RUN,
           {"the loop", source_of(step.origins), " needs more than the ",
            std::to_string(step.max_iterations), " iterations that it was compiled for"});
    }
    execute(step.body);
  }
}

}  // namespace ingot::engine
