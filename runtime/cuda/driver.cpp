#include "runtime/cuda/driver.h"

#include <dlfcn.h>

#include <optional>

#include "runtime/platform/error.h"
#include "runtime/platform/process.h"

namespace ingot::engine::cuda {
namespace {

constexpr int kOldestDriver = 12000;

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

template <typename Function>
void find(void* library, const char* symbol, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, symbol));
  if (function != nullptr) return;
  fail(INGOT_ERROR_UNSUPPORTED, {"NVIDIA's driver lacks ", symbol, "; update the driver"});
}

/// Set before the first use of the driver, and never again.
std::optional<ProcessMark> driver_process;

[[noreturn]] void fail_after_fork() {
  fail(INGOT_ERROR_UNSUPPORTED,
       {"CUDA does not survive fork(), and this process's parent had started it; load the model "
        "only after the fork, or start the child as a new program (\"spawn\" in Python)"});
}

void require_started(Result result) {
  switch (result) {
    case 0: return;
    // From cuInit this means that another library in the parent had started the driver.
    case kNotInitialized: fail_after_fork();
    case kNoDevice:
      fail(INGOT_ERROR_UNSUPPORTED,
           {"NVIDIA's driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES"});
    case kStubLibrary:
      fail(INGOT_ERROR_UNSUPPORTED,
           {"libcuda.so.1 is the toolkit's stub, not NVIDIA's driver; take the stubs folder out of "
            "LD_LIBRARY_PATH"});
    case kDriverMismatch:
      fail(INGOT_ERROR_UNSUPPORTED,
           {"NVIDIA's driver and its kernel module differ in version; restart the machine"});
    default:
      fail(INGOT_ERROR_DEVICE, {"NVIDIA's driver does not start (error ", std::to_string(result),
                                "); check nvidia-smi"});
  }
}

// The library is never closed: the driver has threads of its own.
Driver open_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(INGOT_ERROR_UNSUPPORTED,
         {"there is no GPU to use: NVIDIA's driver (libcuda.so.1) is not installed; install it, or "
          "start the container with --gpus all"});
  }
  Driver opened;
  Result (*get_version)(int*) = nullptr;
  find(library, "cuDriverGetVersion", get_version);
  require_started(get_version(&opened.version));
  require_driver(opened.version, kOldestDriver,
                 ", which on a Jetson Xavier takes NVIDIA's CUDA upgrade package");
#define INGOT_FIND(name, symbol, parameters) find(library, #symbol, opened.name);
  INGOT_CUDA_FUNCTIONS(INGOT_FIND)
#undef INGOT_FIND
  require_started(opened.init(0));
  driver_process.emplace();
  return opened;
}

}  // namespace

const Driver& driver() {
  static const Driver opened = open_driver();
  if (is_driver_inherited()) fail_after_fork();
  return opened;
}

bool is_driver_inherited() { return driver_process && driver_process->is_inherited(); }

void check(Result result, std::string_view doing) {
  if (result == 0) return;
  if (result == kOutOfMemory) {
    fail(INGOT_ERROR_RESOURCES, {"the GPU has too little memory to ", doing,
                                 "; end other programs on it, or compile for smaller inputs"});
  }
  const char* name = nullptr;
  const bool is_known = driver().get_error_name(result, &name) == 0;
  fail(INGOT_ERROR_DEVICE, {"the GPU cannot ", doing, ": ", is_known ? name : "error", " (",
                            std::to_string(result), ")"});
}

void require_driver(int version, int needed, std::string_view otherwise) {
  if (version >= needed) return;
  fail(INGOT_ERROR_UNSUPPORTED,
       {"NVIDIA's driver is too old: it supports CUDA ", version_text(version), ", and CUDA ",
        version_text(needed), " is needed; update the driver", otherwise});
}

}  // namespace ingot::engine::cuda
