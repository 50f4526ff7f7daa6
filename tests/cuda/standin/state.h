#pragma once

#include <cuda.h>

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "cuda/emulator/emulator.h"
#include "cuda/standin/driver.h"

// What the parts of the stand-in driver share.
namespace ingot::standin {

struct Refusal {
  CUresult result;
  std::string reason;
};

void require(bool condition, CUresult result, const char* reason);

/// Runs a call under the driver's lock, and turns a Refusal into its result.
CUresult guarded(const std::function<void()>& call);
/// The same for a call that needs a current context that has not faulted.
CUresult in_context(const std::function<void()>& call);

int64_t setting(const char* name, int64_t otherwise);
Report& counters();

/// Something made in a context. A handle is valid only there, and only until it is destroyed.
struct Object {
  virtual ~Object() = default;
};

struct Allocation {
  std::shared_ptr<char> data;
  size_t bytes;
};

using Work = std::vector<std::function<void()>>;

}  // namespace ingot::standin

struct CUctx_st {
  int references = 0;
  /// After a kernel's fault, every call fails until the context is destroyed.
  CUresult fault = CUDA_SUCCESS;
  int captures = 0;
  std::map<const void*, std::shared_ptr<ingot::standin::Object>> objects;
  /// By device address.
  std::map<CUdeviceptr, ingot::standin::Allocation> allocations;
  std::map<const char*, ingot::standin::Allocation> locked;
};

namespace ingot::standin {

CUctx_st& context();

template <typename T>
T* create() {
  auto object = std::make_shared<T>();
  context().objects.emplace(object.get(), object);
  return object.get();
}

template <typename T>
T& checked(T* handle) {
  const auto found = context().objects.find(handle);
  require(found != context().objects.end() && dynamic_cast<T*>(found->second.get()) != nullptr,
          CUDA_ERROR_INVALID_HANDLE, "the handle is not of the current context");
  return *handle;
}

template <typename T>
CUresult destroy(T* handle) {
  return guarded([&] { context().objects.erase(&checked(handle)); });
}

/// Where the host keeps device memory. Refuses a range that is not within one allocation.
char* host_address(CUdeviceptr address, size_t bytes);
bool is_locked(const void* host, size_t bytes);
bool is_allocated(const void* host, size_t bytes);

/// Adds to a stream's queue, or to the graph that it is capturing. Returns whether it was queued.
bool enqueue(CUstream stream, std::function<void()> work);
void advance_clock(int64_t ticks);

}  // namespace ingot::standin
