#include "runtime/device/kinds.h"

#include "runtime/cpu/cpu_device.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/platform/error.h"

namespace ingot::engine {

DeviceOpener opener_for(const std::string& kind) {
  if (kind == "cpu") return cpu::open_device;
  if (kind == "cuda") return cuda::open_device;
  fail(INGOT_ERROR_UNSUPPORTED,
       {"the model is for a ", kind, " device, which this runtime cannot drive"});
}

}  // namespace ingot::engine
