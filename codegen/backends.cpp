#include "codegen/backends.h"

#include "codegen/cpu/backend.h"
#include "codegen/cuda/backend.h"

namespace ingot {

const Backend& backend_for(const Target& target) {
  static const std::unique_ptr<const Backend> gpu_backend = cuda::make_backend(cpu::backend());
  return target.gpu ? *gpu_backend : cpu::backend();
}

const Backend& backend_of(const Kernel& kernel, const Target& target) {
  const Backend& own = backend_for(target);
  return kernel.device == own.device() ? own : *own.host();
}

Target host_of(Target target) {
  target.gpu.reset();
  return target;
}

}  // namespace ingot
