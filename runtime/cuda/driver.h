#pragma once

#include <cstddef>
#include <string_view>

/// NVIDIA's driver, opened at run time so that one runtime library serves machines without it.
/// tests/cuda/driver_test.cpp holds these declarations against the toolkit's cuda.h.
namespace ingot::engine::cuda {

using Result = int;
/// A context, module, function, stream, event or graph.
using Handle = void*;
using DevicePointer = unsigned long long;

// X(our name, the driver's symbol, parameters)
#define INGOT_CUDA_FUNCTIONS(X)                                                                    \
  X(init, cuInit, (unsigned))                                                                      \
  X(get_error_name, cuGetErrorName, (Result, const char**))                                        \
  X(device_count, cuDeviceGetCount, (int*))                                                        \
  X(get_device, cuDeviceGet, (int*, int))                                                          \
  X(device_name, cuDeviceGetName, (char*, int, int))                                               \
  X(device_attribute, cuDeviceGetAttribute, (int*, int, int))                                      \
  X(retain_context, cuDevicePrimaryCtxRetain, (Handle*, int))                                      \
  X(release_context, cuDevicePrimaryCtxRelease_v2, (int))                                          \
  X(push_context, cuCtxPushCurrent_v2, (Handle))                                                   \
  X(pop_context, cuCtxPopCurrent_v2, (Handle*))                                                    \
  X(load_module, cuModuleLoadData, (Handle*, const void*))                                         \
  X(unload_module, cuModuleUnload, (Handle))                                                       \
  X(get_function, cuModuleGetFunction, (Handle*, Handle, const char*))                             \
  X(function_attribute, cuFuncGetAttribute, (int*, int, Handle))                                   \
  X(set_function_attribute, cuFuncSetAttribute, (Handle, int, int))                                \
  X(allocate_locked, cuMemHostAlloc, (void**, size_t, unsigned))                                   \
  X(free_locked, cuMemFreeHost, (void*))                                                           \
  X(memory_info, cuMemGetInfo_v2, (size_t*, size_t*))                                              \
  X(allocate, cuMemAlloc_v2, (DevicePointer*, size_t))                                             \
  X(free, cuMemFree_v2, (DevicePointer))                                                           \
  X(address_range, cuMemGetAddressRange_v2, (DevicePointer*, size_t*, DevicePointer))              \
  X(upload, cuMemcpyHtoDAsync_v2, (DevicePointer, const void*, size_t, Handle))                    \
  X(download, cuMemcpyDtoHAsync_v2, (void*, DevicePointer, size_t, Handle))                        \
  X(copy, cuMemcpyDtoDAsync_v2, (DevicePointer, DevicePointer, size_t, Handle))                    \
  X(fill, cuMemsetD8Async, (DevicePointer, unsigned char, size_t, Handle))                         \
  X(create_stream, cuStreamCreate, (Handle*, unsigned))                                            \
  X(destroy_stream, cuStreamDestroy_v2, (Handle))                                                  \
  X(synchronize, cuStreamSynchronize, (Handle))                                                    \
  X(begin_capture, cuStreamBeginCapture_v2, (Handle, int))                                         \
  X(end_capture, cuStreamEndCapture, (Handle, Handle*))                                            \
  X(instantiate_graph, cuGraphInstantiateWithFlags, (Handle*, Handle, unsigned long long))         \
  X(destroy_graph, cuGraphDestroy, (Handle))                                                       \
  X(launch_graph, cuGraphLaunch, (Handle, Handle))                                                 \
  X(destroy_instance, cuGraphExecDestroy, (Handle))                                                \
  X(create_event, cuEventCreate, (Handle*, unsigned))                                              \
  X(destroy_event, cuEventDestroy_v2, (Handle))                                                    \
  X(record_event, cuEventRecord, (Handle, Handle))                                                 \
  X(await_event, cuStreamWaitEvent, (Handle, Handle, unsigned))                                    \
  X(elapsed_time, cuEventElapsedTime, (float*, Handle, Handle))                                    \
  X(launch, cuLaunchKernel,                                                                        \
    (Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, \
     void**))

// X(our name, the driver's, value)
#define INGOT_CUDA_CONSTANTS(X)                                                \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                                 \
  X(kNotInitialized, CUDA_ERROR_NOT_INITIALIZED, 3)                            \
  X(kStubLibrary, CUDA_ERROR_STUB_LIBRARY, 34)                                 \
  X(kNoDevice, CUDA_ERROR_NO_DEVICE, 100)                                      \
  X(kDriverMismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)                   \
  X(kMaxThreadsPerBlock, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)         \
  X(kMaxSharedMemory, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8)      \
  X(kMaxRegisters, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 12)            \
  X(kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)            \
  X(kHasWatchdog, CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, 17)                 \
  X(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)        \
  X(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)        \
  X(kFunctionMaxThreads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)           \
  X(kFunctionLaunchShared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(kEventWithoutTime, CU_EVENT_DISABLE_TIMING, 2)                             \
  X(kStreamNonBlocking, CU_STREAM_NON_BLOCKING, 1)                             \
  X(kCaptureThreadLocal, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)

#define INGOT_DECLARE(name, theirs, value) inline constexpr int name = value;
INGOT_CUDA_CONSTANTS(INGOT_DECLARE)
#undef INGOT_DECLARE

struct Driver {
  /// The newest CUDA that it supports: 13000 for 13.0.
  int version = 0;
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator.
#define INGOT_DECLARE(name, symbol, parameters) Result(*name) parameters = nullptr;
  INGOT_CUDA_FUNCTIONS(INGOT_DECLARE)
#undef INGOT_DECLARE
};

/// Opened and started on first use. Throws an Error that says what this machine lacks, or that the
/// driver is inherited.
const Driver& driver();

/// Whether it was started before a fork() that made this process. No call into it is safe then.
bool is_driver_inherited();

/// Throws unless `result` is success. `doing` completes "cannot ...".
void check(Result result, std::string_view doing);

/// Throws unless the driver runs code from that version of the toolkit.
void require_driver(int version, int needed, std::string_view otherwise);

}  // namespace ingot::engine::cuda
