#include "runtime/cuda/cuda_queue.h"

#include <algorithm>
#include <span>

#include "runtime/device/workspace.h"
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

CudaQueue::CudaQueue(const CudaDevice& device, Workspace& workspace, Handle stream)
    : device_(device),
      workspace_(workspace),
      stream_(device.gpu(), stream),
      run_timer_(device.gpu()),
      step_timer_(device.gpu()),
      parameters_(device.manifest().max_arguments + 2) {
  for (const Plan& plan : device.manifest().plans) find_faulting_steps(plan.steps);
  faults_.resize(faulting_steps_.size());
  reserve_memory();
  for (const Plan& plan : device.manifest().plans) record(plan.steps);
}

void CudaQueue::find_faulting_steps(const std::vector<Step>& steps) {
  for (const Step& step : steps) {
    const auto* call = std::get_if<KernelStep>(&step.action);
    if (call != nullptr && !needs_host(step) && device_.kernel(call->kernel)->can_fault()) {
      faulting_steps_.push_back(call);
    }
    for (const std::vector<Step>* body : bodies_of(step)) find_faulting_steps(*body);
  }
}

void CudaQueue::reserve_memory() {
  size_t scratch_bytes = 0;
  for (const KernelInfo& kernel : device_.manifest().kernels) {
    if (!kernel.host_copies.empty()) continue;
    scratch_bytes = std::max(scratch_bytes, kernel.shared_scratch_bytes);
  }
  // The manifest's buffers, then the scratch memory and the fault words.
  std::vector<size_t> sizes = buffer_sizes(device_.manifest());
  sizes.insert(sizes.end(), {scratch_bytes, (faults_.size() + 1) * sizeof(int32_t)});

  size_t total = 0;
  for (const size_t bytes : sizes) {
    buffers_.push_back(total);
    total += (bytes + kAlignment - 1) / kAlignment * kAlignment;
  }
  arena_ = allocate(device_.gpu(), total, "an arena");
  for (DevicePointer& buffer : buffers_) buffer += arena_.get();
  buffers_[Manifest::kParameters] = device_.parameters();
  scratch_ = buffers_[sizes.size() - 2];
  fault_words_ = buffers_.back();
}

bool CudaQueue::needs_host(const Step& step) const {
  if (const auto* call = std::get_if<KernelStep>(&step.action))
    return !device_.kernel(call->kernel);
  const auto* copy = std::get_if<CopyStep>(&step.action);
  return copy == nullptr || copy->slot.has_value();
}

void CudaQueue::record(const std::vector<Step>& steps) {
  for (auto first = steps.begin(); first != steps.end();) {
    const auto end =
        std::find_if(first, steps.end(), [&](const Step& step) { return needs_host(step); });
    if (end == first) {
      for (const std::vector<Step>* body : bodies_of(*first++)) record(*body);
      continue;
    }
    Graph graph(device_.gpu(), [&](const Stream& stream) {
      for (const Step& step : std::span(first, end)) {
        if (const auto* copy = std::get_if<CopyStep>(&step.action)) {
          stream.copy(locate(copy->to), locate(copy->from), copy->bytes);
        } else {
          enqueue(std::get<KernelStep>(step.action), stream);
        }
      }
    });
    batches_.emplace(&*first, Batch{std::move(graph), static_cast<size_t>(end - first)});
    first = end;
  }
}

void CudaQueue::enqueue(const KernelStep& step, const Stream& stream) {
  size_t count = 0;
  for (const Address address : step.addresses) parameters_[count++] = locate(address);
  const size_t word =
      std::find(faulting_steps_.begin(), faulting_steps_.end(), &step) - faulting_steps_.begin();
  parameters_[count] = scratch_;
  parameters_[count + 1] = fault_words_ + (word * sizeof(int32_t));
  device_.kernel(step.kernel)->launch(stream, parameters_.get());
}

void CudaQueue::require_reachable(const void* data, IngotMemory memory, const Port& port) const {
  if (memory == INGOT_MEMORY_HOST) return;
  if (memory != INGOT_MEMORY_CUDA) {
    fail(INGOT_ERROR_ARGUMENT,
         {"the data of '", port.name, "' must be in host memory or on the model's GPU"});
  }
  if (data == nullptr || port.bytes == 0) return;
  const ContextScope context(device_.gpu());
  DevicePointer base = 0;
  size_t size = 0;
  // Only the start is checked: one buffer may span several mappings.
  if (driver().address_range(&base, &size, device_pointer(data)) == 0) return;
  fail(INGOT_ERROR_ARGUMENT,
       {"the data of '", port.name, "' is said to be on the GPU, and is not"});
}

void CudaQueue::write(Address to, const void* from, IngotMemory memory, size_t bytes) {
  const ContextScope context(device_.gpu());
  if (memory == INGOT_MEMORY_HOST) {
    stream_.upload(locate(to), from, bytes);
  } else {
    stream_.copy(locate(to), device_pointer(from), bytes);
  }
}

void CudaQueue::read(void* to, IngotMemory memory, Address from, size_t bytes) {
  // The workspace has the original of the parameters, which is mapped read-only.
  if (from.buffer == Manifest::kParameters && to == workspace_.locate(from)) return;
  const ContextScope context(device_.gpu());
  if (memory == INGOT_MEMORY_HOST) {
    stream_.download(to, locate(from), bytes);
  } else {
    stream_.copy(device_pointer(to), locate(from), bytes);
  }
}

void CudaQueue::copy(Address to, Address from, size_t bytes) {
  const ContextScope context(device_.gpu());
  stream_.copy(locate(to), locate(from), bytes);
}

void CudaQueue::wait() {
  const ContextScope context(device_.gpu());
  stream_.wait();
}

void CudaQueue::start() {
  const ContextScope context(device_.gpu());
  stream_.fill(fault_words_, 0, faults_.size() * sizeof(int32_t));
  run_timer_.start(stream_);
}

size_t CudaQueue::submit_batch(const Step& first) {
  const auto batch = batches_.find(&first);
  if (batch == batches_.end()) return 0;
  const ContextScope context(device_.gpu());
  batch->second.graph.launch(stream_);
  return batch->second.steps;
}

void CudaQueue::call(const KernelStep& step) {
  seconds_.reset();
  if (!device_.kernel(step.kernel)) {
    call_on_host(step);
    return;
  }
  const ContextScope context(device_.gpu());
  step_timer_.start(stream_);
  enqueue(step, stream_);
  step_timer_.stop(stream_);
  stream_.wait();
  seconds_ = step_timer_.seconds();
}

void CudaQueue::call_on_host(const KernelStep& step) {
  const std::vector<size_t>& bytes = device_.manifest().kernels[step.kernel].host_copies;
  const std::vector<Address>& addresses = step.addresses;
  const size_t inputs = addresses.size() - step.outputs.size();
  for (size_t i = 0; i < std::min(inputs, bytes.size()); ++i) {
    read(workspace_.locate(addresses[i]), INGOT_MEMORY_HOST, addresses[i], bytes[i]);
  }
  wait();
  workspace_.call(step);
  for (size_t i = inputs; i < bytes.size(); ++i) {
    write(addresses[i], workspace_.locate(addresses[i]), INGOT_MEMORY_HOST, bytes[i]);
  }
  wait();
}

void CudaQueue::stop() {
  const ContextScope context(device_.gpu());
  run_timer_.stop(stream_);
}

void CudaQueue::finish() {
  const ContextScope context(device_.gpu());
  stream_.download(faults_.data(), fault_words_, faults_.size() * sizeof(int32_t));
  stream_.wait();
  seconds_ = run_timer_.seconds();
  for (size_t i = 0; i < faults_.size(); ++i) {
    if (faults_[i] != 0) fail_on_index(*faulting_steps_[i]);
  }
}

void CudaQueue::abandon() noexcept {
  call_quietly(device_.gpu().context(), [&] { driver().synchronize(stream_.get()); });
}

}  // namespace ingot::engine::cuda
