#include "runtime/cuda/device_run.h"

#include <algorithm>
#include <span>

#include "runtime/platform/error.h"

namespace ingot::engine::cuda {
namespace {

constexpr size_t kAlignment = 256;

DevicePointer device_pointer(const void* data) { return reinterpret_cast<uintptr_t>(data); }

std::vector<const std::vector<Step>*> bodies_of(const Step& step) {
  if (const auto* branch = std::get_if<IfStep>(&step.action)) {
    return {&branch->then_steps, &branch->else_steps};
  }
  if (const auto* loop = std::get_if<LoopStep>(&step.action)) return {&loop->body};
  return {};
}

}  // namespace

DeviceRun::DeviceRun(const Manifest& manifest, const DeviceModel& model, Handle stream)
    : model_(model),
      stream_(model.device(), stream),
      run_timer_(model.device()),
      step_timer_(model.device()),
      parameters_(manifest.max_arguments + 2) {
  for (const Plan& plan : manifest.plans) find_faulting_steps(plan.steps);
  faults_.resize(faulting_steps_.size());
  reserve_memory(manifest);
  for (const Plan& plan : manifest.plans) record(plan.steps);
}

void DeviceRun::find_faulting_steps(const std::vector<Step>& steps) {
  for (const Step& step : steps) {
    const auto* call = std::get_if<KernelStep>(&step.action);
    if (call != nullptr && !needs_host(step) && model_.kernel(call->kernel)->can_fault()) {
      faulting_steps_.push_back(call);
    }
    for (const std::vector<Step>* body : bodies_of(step)) find_faulting_steps(*body);
  }
}

void DeviceRun::reserve_memory(const Manifest& manifest) {
  // The manifest's buffers, then the scratch memory and the fault words.
  std::vector<size_t> sizes(manifest.first_output() + manifest.plans[0].outputs.size() + 2);
  const auto need = [&](size_t part, size_t bytes) { sizes[part] = std::max(sizes[part], bytes); };
  for (const Plan& plan : manifest.plans) {
    need(Manifest::kArena, plan.arena_bytes);
    size_t part = Manifest::kFirstInput;
    for (const Port& port : plan.inputs) need(part++, port.bytes);
    for (const Port& port : plan.outputs) need(part++, port.bytes);
  }
  for (const KernelInfo& kernel : manifest.kernels) {
    if (kernel.host_copies.empty()) need(sizes.size() - 2, kernel.shared_scratch_bytes);
  }
  sizes.back() = (faults_.size() + 1) * sizeof(int32_t);

  size_t total = 0;
  for (const size_t bytes : sizes) {
    buffers_.push_back(total);
    total += (bytes + kAlignment - 1) / kAlignment * kAlignment;
  }
  arena_ = allocate(device(), total, "an arena");
  for (DevicePointer& buffer : buffers_) buffer += arena_.get();
  buffers_[Manifest::kParameters] = model_.parameters();
  scratch_ = buffers_[sizes.size() - 2];
  fault_words_ = buffers_.back();
}

bool DeviceRun::needs_host(const Step& step) const {
  if (const auto* call = std::get_if<KernelStep>(&step.action)) return !model_.kernel(call->kernel);
  const auto* copy = std::get_if<CopyStep>(&step.action);
  return copy == nullptr || copy->slot.has_value();
}

void DeviceRun::record(const std::vector<Step>& steps) {
  for (auto first = steps.begin(); first != steps.end();) {
    const auto end =
        std::find_if(first, steps.end(), [&](const Step& step) { return needs_host(step); });
    if (end == first) {
      for (const std::vector<Step>* body : bodies_of(*first++)) record(*body);
      continue;
    }
    Graph graph(device(), [&](const Stream& stream) {
      for (const Step& step : std::span(first, end)) {
        if (const auto* copy = std::get_if<CopyStep>(&step.action)) {
          stream.copy(locate(copy->to), locate(copy->from), copy->bytes);
        } else {
          enqueue(std::get<KernelStep>(step.action), stream);
        }
      }
    });
    stretches_.emplace(&*first, Stretch{std::move(graph), static_cast<size_t>(end - first)});
    first = end;
  }
}

void DeviceRun::enqueue(const KernelStep& step, const Stream& stream) {
  size_t count = 0;
  for (const Address address : step.addresses) parameters_[count++] = locate(address);
  const size_t word =
      std::find(faulting_steps_.begin(), faulting_steps_.end(), &step) - faulting_steps_.begin();
  parameters_[count] = scratch_;
  parameters_[count + 1] = fault_words_ + (word * sizeof(int32_t));
  model_.kernel(step.kernel)->launch(stream, parameters_.get());
}

void DeviceRun::require_device_memory(const void* data, size_t bytes, const std::string& name) {
  DevicePointer base = 0;
  size_t size = 0;
  // Only the start is checked: one buffer may span several mappings.
  if (bytes == 0 || driver().address_range(&base, &size, device_pointer(data)) == 0) return;
  fail(INGOT_ERROR_ARGUMENT, {"the data of '", name, "' is said to be on the GPU, and is not"});
}

void DeviceRun::write(Address to, const void* from, size_t bytes, IngotMemory memory) {
  if (memory == INGOT_MEMORY_HOST) {
    stream_.upload(locate(to), from, bytes);
  } else {
    stream_.copy(locate(to), device_pointer(from), bytes);
  }
}

void DeviceRun::read(void* to, Address from, size_t bytes, IngotMemory memory) const {
  if (memory == INGOT_MEMORY_HOST) {
    stream_.download(to, locate(from), bytes);
  } else {
    stream_.copy(device_pointer(to), locate(from), bytes);
  }
}

void DeviceRun::abandon() const noexcept { driver().synchronize(stream_.get()); }

void DeviceRun::start() {
  stream_.fill(fault_words_, 0, faults_.size() * sizeof(int32_t));
  run_timer_.start(stream_);
}

size_t DeviceRun::replay(const Step& first) const {
  const auto stretch = stretches_.find(&first);
  if (stretch == stretches_.end()) return 0;
  stretch->second.graph.launch(stream_);
  return stretch->second.steps;
}

void DeviceRun::launch(const KernelStep& step) {
  step_timer_.start(stream_);
  enqueue(step, stream_);
  step_timer_.stop(stream_);
  wait();
  seconds_ = step_timer_.seconds();
}

void DeviceRun::copy(const CopyStep& step, size_t slot) const {
  stream_.copy(locate(step.to) + (slot * step.bytes), locate(step.from), step.bytes);
}

const KernelStep* DeviceRun::finish() {
  stream_.download(faults_.data(), fault_words_, faults_.size() * sizeof(int32_t));
  wait();
  seconds_ = run_timer_.seconds();
  for (size_t i = 0; i < faults_.size(); ++i) {
    if (faults_[i] != 0) return faulting_steps_[i];
  }
  return nullptr;
}

}  // namespace ingot::engine::cuda
