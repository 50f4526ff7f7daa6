// Devices, contexts and memory.

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <mutex>

#include "cuda/standin/state.h"

namespace ingot::standin {
namespace {

// Makes an address that no processor can read.
constexpr CUdeviceptr kDeviceBit = CUdeviceptr{1} << 62;

std::mutex lock;
bool is_started = false;
std::array<CUctx_st, 4> primary_contexts;
thread_local std::vector<CUcontext> context_stack;

void require_device(CUdevice device) {
  require(is_started, CUDA_ERROR_NOT_INITIALIZED, "cuInit comes first");
  require(device >= 0 && device < setting("DEVICES", 1), CUDA_ERROR_INVALID_DEVICE,
          "no such device");
}

size_t total_memory() { return setting("MEMORY", int64_t{4} << 30); }

size_t free_memory() {
  size_t bytes = total_memory();
  for (const auto& entry : context().allocations) bytes -= entry.second.bytes;
  return bytes;
}

const std::pair<const CUdeviceptr, Allocation>* allocation_with(CUdeviceptr address, size_t bytes) {
  auto found = context().allocations.upper_bound(address);
  if (found == context().allocations.begin()) return nullptr;
  --found;
  return address + bytes <= found->first + found->second.bytes ? &*found : nullptr;
}

int attribute_of(CUdevice_attribute attribute) {
  const auto architecture = static_cast<int>(setting("ARCHITECTURE", 86));
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return 49152;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK: return 65536;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 6;
    case CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT: return 1;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return architecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return architecture % 10;
    default: throw Refusal{CUDA_ERROR_INVALID_VALUE, "the stand-in lacks this attribute"};
  }
}

}  // namespace

void require(bool condition, CUresult result, const char* reason) {
  if (!condition) throw Refusal{result, reason};
}

CUresult guarded(const std::function<void()>& call) {
  const std::scoped_lock one_at_a_time(lock);
  try {
    call();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    if (!refusal.reason.empty()) {
      counters().complaint = refusal.reason;
      std::fprintf(stderr, "stand-in driver: %s\n", refusal.reason.c_str());
    }
    return refusal.result;
  }
}

CUresult in_context(const std::function<void()>& call) {
  return guarded([&] {
    require(context().fault == CUDA_SUCCESS, context().fault, "");
    call();
  });
}

int64_t setting(const char* name, int64_t otherwise) {
  const char* text = std::getenv((std::string("INGOT_STANDIN_") + name).c_str());
  return text != nullptr ? std::stoll(text) : otherwise;
}

Report& counters() {
  static Report counted;
  return counted;
}

Report report() {
  const std::scoped_lock one_at_a_time(lock);
  Report result = counters();
  for (const CUctx_st& each : primary_contexts) {
    result.live_objects += each.references + std::ssize(each.objects) +
                           std::ssize(each.allocations) + std::ssize(each.locked);
  }
  return result;
}

CUctx_st& context() {
  require(!context_stack.empty() && context_stack.back()->references > 0,
          CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  return *context_stack.back();
}

char* host_address(CUdeviceptr address, size_t bytes) {
  const auto* found = allocation_with(address, bytes);
  require(found != nullptr, CUDA_ERROR_INVALID_VALUE, "the range is not within device memory");
  return found->second.data.get() + (address - found->first);
}

bool is_locked(const void* host, size_t bytes) {
  const auto* first = static_cast<const char*>(host);
  auto found = context().locked.upper_bound(first);
  if (found == context().locked.begin()) return false;
  --found;
  return first + bytes <= found->first + found->second.bytes;
}

bool is_allocated(const void* host, size_t bytes) {
  return allocation_with(reinterpret_cast<uintptr_t>(host) | kDeviceBit, bytes) != nullptr;
}

}  // namespace ingot::standin

using namespace ingot::standin;

CUresult cuDriverGetVersion(int* version) {
  return guarded([&] { *version = static_cast<int>(setting("VERSION", 13020)); });
}

CUresult cuInit(unsigned flags) {
  return guarded([&] {
    require(flags == 0, CUDA_ERROR_INVALID_VALUE, "cuInit takes no flags");
    require(setting("DEVICES", 1) > 0, CUDA_ERROR_NO_DEVICE, "");
    is_started = true;
  });
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) {
  return guarded([&] {
    require_device(0);
    *count = static_cast<int>(setting("DEVICES", 1));
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return guarded([&] { require_device(*device = ordinal); });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return guarded([&] {
    require_device(device);
    std::snprintf(name, size, "emulator (not a GPU; its times mean nothing)");
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return guarded([&] {
    require_device(device);
    *value = attribute_of(attribute);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* retained, CUdevice device) {
  return guarded([&] {
    require_device(device);
    *retained = &primary_contexts.at(device);
    const char* log = std::getenv("INGOT_STANDIN_LOG");
    if (++(*retained)->references == 1 && log != nullptr)
      std::ofstream(log, std::ios::app) << "context\n";
  });
}

// What is left in a context stays, so that report() shows the leak.
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return guarded([&] {
    CUctx_st& released = primary_contexts.at(device);
    require(released.references > 0, CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (--released.references == 0) released.fault = CUDA_SUCCESS;
  });
}

CUresult cuCtxPushCurrent(CUcontext pushed) {
  return guarded([&] {
    require(pushed != nullptr && pushed->references > 0, CUDA_ERROR_INVALID_CONTEXT,
            "the context is gone");
    context_stack.push_back(pushed);
  });
}

CUresult cuCtxPopCurrent(CUcontext* popped) {
  return guarded([&] {
    *popped = &context();
    context_stack.pop_back();
  });
}

CUresult cuCtxGetCurrent(CUcontext* current) {
  return guarded([&] { *current = context_stack.empty() ? nullptr : context_stack.back(); });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return in_context([&] {
    *free = free_memory();
    *total = total_memory();
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return in_context([&] {
    require(bytes > 0, CUDA_ERROR_INVALID_VALUE, "an allocation cannot be empty");
    require(context().captures == 0, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
            "allocation during a capture");
    require(bytes <= free_memory(), CUDA_ERROR_OUT_OF_MEMORY, "");
    const std::shared_ptr<char> data(
        static_cast<char*>(std::aligned_alloc(256, (bytes / 256 + 1) * 256)), std::free);
    std::memset(data.get(), 0xFF, bytes);
    *address = reinterpret_cast<uintptr_t>(data.get()) | kDeviceBit;
    context().allocations.emplace(*address, Allocation{data, bytes});
    ++counters().allocations;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return guarded([&] {
    require(context().allocations.erase(address) == 1, CUDA_ERROR_INVALID_VALUE,
            "not an allocation");
  });
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return in_context([&] {
    const std::shared_ptr<char> data(static_cast<char*>(std::malloc(bytes)), std::free);
    context().locked.emplace(data.get(), Allocation{data, bytes});
    *address = data.get();
  });
}

CUresult cuMemFreeHost(void* address) {
  return guarded([&] {
    require(context().locked.erase(static_cast<char*>(address)) == 1, CUDA_ERROR_INVALID_VALUE,
            "not locked memory");
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  return in_context([&] {
    const auto* found = allocation_with(address, 1);
    require(found != nullptr, CUDA_ERROR_NOT_FOUND, "");
    *base = found->first;
    *bytes = found->second.bytes;
  });
}
