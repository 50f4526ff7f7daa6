#include "codegen/backends.h"

#include "codegen/cpu/backend.h"
#include "codegen/cuda/backend.h"

namespace ingot {
namespace {

const Backend& gpu_backend() {
  static const std::unique_ptr<const Backend> backend = cuda::make_backend(cpu::backend());
  return *backend;
}

}  // namespace

const Backend& backend_for(const Target& target) {
  return target.gpu ? gpu_backend() : cpu::backend();
}

const Backend& backend_for_device(const std::string& device) {
  return device == gpu_backend().device() ? gpu_backend() : cpu::backend();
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
