#include "runtime/cuda/cuda_queue.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>

#include "runtime/cuda/lanes.h"
#include "runtime/device/workspace.h"
#include "runtime/platform/error.h"

namespace ingot::engine::cuda {
namespace {

constexpr size_t kAlignment = 256;
// What kernels take every buffer's address to be a multiple of.
constexpr size_t kVectorBytes = 16;
constexpr size_t kLanes = 4;
constexpr size_t kMostLaneScratch = size_t{32} << 20;
// A caller with more sets of buffers than this gets copies for the rest.
constexpr size_t kMostRecordings = 9;

size_t aligned(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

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
  for (const Plan& plan : device.manifest().plans) assign_status_words(plan.steps);
  add_recording(reserve_memory());
}

void CudaQueue::assign_status_words(const std::vector<Step>& steps) {
  for (const Step& step : steps) {
    for (const std::vector<Step>* body : bodies_of(step)) assign_status_words(*body);
    const auto* call = std::get_if<KernelStep>(&step.action);
    if (call == nullptr || needs_host(step)) continue;
    const DeviceKernel& kernel = *device_.kernel(call->kernel);
    if (kernel.can_fault()) faulting_steps_.push_back(call);
    if (!kernel.can_fault() && kernel.status_words() == 1) continue;
    first_words_[call] = status_copy_.size();
    status_copy_.resize(status_copy_.size() + kernel.status_words());
  }
}

std::vector<DevicePointer> CudaQueue::reserve_memory() {
  for (const KernelInfo& kernel : device_.manifest().kernels) {
    if (!kernel.host_copies.empty()) continue;
    scratch_bytes_ = std::max(scratch_bytes_, aligned(kernel.shared_scratch_bytes));
  }
  if (scratch_bytes_ <= kMostLaneScratch) lanes_ = kLanes;
  const size_t status_bytes = status_copy_.size() * sizeof(int32_t);
  const std::vector<size_t> sizes = buffer_sizes(device_.manifest());
  std::vector<DevicePointer> buffers;
  size_t total = (lanes_ * scratch_bytes_) + aligned(status_bytes);
  for (const size_t bytes : sizes) buffers.push_back(std::exchange(total, total + aligned(bytes)));
  arena_ = allocate(device_.gpu(), total, "an arena");
  scratch_ = arena_.get();
  status_ = scratch_ + (lanes_ * scratch_bytes_);
  for (DevicePointer& buffer : buffers) buffer += arena_.get();
  buffers[Manifest::kParameters] = device_.parameters();
  transfers_.emplace(
      device_.gpu(),
      std::accumulate(sizes.begin() + Manifest::kFirstInput, sizes.end(), status_bytes),
      sizes.size());
  return buffers;
}

void CudaQueue::add_recording(std::vector<DevicePointer> buffers) {
  current_ = recordings_.size();
  recordings_.push_back({std::move(buffers), {}});
  for (const Plan& plan : device_.manifest().plans) record(plan.steps);
}

void CudaQueue::offer_device_memory(std::span<void* const> loans) {
  current_ = 0;
  const auto address_of = [&](size_t buffer) {
    const DevicePointer lent = buffer < loans.size() ? device_pointer(loans[buffer]) : 0;
    return lent != 0 && lent % kVectorBytes == 0 ? lent : recordings_[0].buffers[buffer];
  };
  const size_t count = recordings_[0].buffers.size();
  for (size_t i = 0; i < recordings_.size(); ++i) {
    size_t same = 0;
    while (same < count && recordings_[i].buffers[same] == address_of(same)) ++same;
    if (same < count) continue;
    current_ = i;
    return;
  }
  if (recordings_.size() == kMostRecordings) return;
  std::vector<DevicePointer> buffers;
  while (buffers.size() < count) buffers.push_back(address_of(buffers.size()));
  const ContextScope context(device_.gpu());
  add_recording(std::move(buffers));
}

void* CudaQueue::device_address(Address address) const {
  return std::bit_cast<void*>(recordings_[0].buffers[address.buffer] + address.offset);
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
    const auto enqueue_step = [&](const Step& step, const Stream& stream, size_t lane) {
      if (const auto* copy = std::get_if<CopyStep>(&step.action)) {
        stream.copy(locate(copy->to), locate(copy->from), copy->bytes);
      } else {
        enqueue(std::get<KernelStep>(step.action), stream, lane);
      }
    };
    const std::span<const Step> stretch(first, end);
    recordings_[current_].batches.emplace(
        &*first,
        Batch{record_in_lanes(device_.gpu(), device_.manifest(), stretch, lanes_, enqueue_step),
              stretch.size()});
    first = end;
  }
}

void CudaQueue::enqueue(const KernelStep& step, const Stream& stream, size_t lane) {
  size_t count = 0;
  for (const Address address : step.addresses) parameters_[count++] = locate(address);
  const size_t word = first_words_.contains(&step) ? first_words_.at(&step) : 0;
  parameters_[count] = scratch_ + (lane * scratch_bytes_);
  parameters_[count + 1] = status_ + (word * sizeof(int32_t));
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
    transfers_->upload(stream_, locate(to), from, bytes);
  } else {
    stream_.copy(locate(to), device_pointer(from), bytes);
  }
}

void CudaQueue::read(void* to, IngotMemory memory, Address from, size_t bytes) {
  // The workspace has the original of the parameters, which is mapped read-only.
  if (from.buffer == Manifest::kParameters && to == workspace_.locate(from)) return;
  const ContextScope context(device_.gpu());
  if (memory == INGOT_MEMORY_HOST) {
    transfers_->download(stream_, to, locate(from), bytes);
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
  transfers_->deliver();
}

void CudaQueue::start() {
  const ContextScope context(device_.gpu());
  stream_.fill(status_, 0, status_copy_.size() * sizeof(int32_t));
  run_timer_.start(stream_);
}

size_t CudaQueue::submit_batch(const Step& first) {
  const auto& batches = recordings_[current_].batches;
  const auto batch = batches.find(&first);
  if (batch == batches.end()) return 0;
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
  enqueue(step, stream_, 0);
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
  if (!faulting_steps_.empty()) {
    transfers_->download(stream_, status_copy_.data(), status_,
                         status_copy_.size() * sizeof(int32_t));
  }
  wait();
  seconds_ = run_timer_.seconds();
  for (const KernelStep* step : faulting_steps_) {
    if (status_copy_[first_words_.at(step)] != 0) fail_on_index(*step);
  }
}

void CudaQueue::abandon() noexcept {
  call_quietly(device_.gpu().context(), [&] { driver().synchronize(stream_.get()); });
  transfers_->discard();
  current_ = 0;
}

}  // namespace ingot::engine::cuda
