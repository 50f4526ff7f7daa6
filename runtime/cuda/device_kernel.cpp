#include "runtime/cuda/device_kernel.h"

#include <span>

#include "runtime/platform/error.h"

namespace ingot::engine::cuda {
namespace {

// The cubins of Jetson and desktop GPUs do not run on each other.
bool is_jetson(uint32_t architecture) {
  return architecture == 53 || architecture == 62 || architecture == 72 || architecture == 87 ||
         architecture == 110;
}

// A cubin runs on later minor versions of its architecture, under any driver of its toolkit's
// major version. PTX runs on all later architectures, but only under a driver that can compile it.
const IngotCudaImage& choose_image(std::span<const IngotCudaImage> images, int toolkit,
                                   const DeviceProperties& device) {
  const auto own = static_cast<uint32_t>(device.architecture);
  const auto rank = [](const IngotCudaImage& image) {
    return std::pair(image.is_ptx == 0, image.architecture);
  };
  const IngotCudaImage* best = nullptr;
  std::string compiled;
  for (const IngotCudaImage& image : images) {
    const bool is_relative =
        image.architecture / 10 == own / 10 && !is_jetson(own) && !is_jetson(image.architecture);
    const bool runs = image.architecture == own ||
                      (image.architecture < own && (image.is_ptx != 0 || is_relative));
    if (runs && (best == nullptr || rank(*best) < rank(image))) best = &image;
    if (image.is_ptx == 0) compiled += " sm_" + std::to_string(image.architecture);
  }
  const std::string remedy = "compile with --target \"cuda -arch=sm_" + std::to_string(own) + "\"";
  if (best == nullptr) {
    fail(INGOT_ERROR_UNSUPPORTED, {"the model is for the architecture", compiled, ", and this ",
                                   device.name, " is sm_", std::to_string(own), "; ", remedy});
  }
  require_driver(driver().version, best->is_ptx != 0 ? toolkit : toolkit / 1000 * 1000,
                 best->is_ptx != 0 ? ", or " + remedy : ", or compile with an older toolkit");
  return *best;
}

}  // namespace

DeviceKernel::DeviceKernel(const Gpu& gpu, const IngotCudaKernel& packaged)
    : can_fault_(packaged.can_fault != 0), status_words_(1 + packaged.counters) {
  const auto* base = reinterpret_cast<const char*>(&packaged);
  const auto* launches = reinterpret_cast<const IngotCudaLaunch*>(&packaged + 1);
  const auto* images = reinterpret_cast<const IngotCudaImage*>(launches + packaged.launch_count);
  const IngotCudaImage& image = choose_image(
      {images, packaged.image_count}, static_cast<int>(packaged.toolkit_version), gpu.properties());
  Handle module = nullptr;
  Result loaded = driver().load_module(&module, base + image.offset);
  // Each cubin is followed by its PTX, which the driver may still be able to compile.
  if (loaded != 0 && image.is_ptx == 0 && &image + 1 < images + packaged.image_count)
    loaded = driver().load_module(&module, base + (&image + 1)->offset);
  check(loaded, "load a kernel");
  module_ = {gpu, module, driver().unload_module};

  for (const IngotCudaLaunch& launch : std::span(launches, packaged.launch_count)) {
    const char* name = base + launch.name_offset;
    Handle function = nullptr;
    check(driver().get_function(&function, module, name), "find a kernel");
    int most = 0;
    check(driver().function_attribute(&most, kFunctionMaxThreads, function), "describe a kernel");
    if (launch.threads > static_cast<unsigned>(most)) {
      fail(INGOT_ERROR_UNSUPPORTED, {name, " needs blocks of ", std::to_string(launch.threads),
                                     " threads, and this GPU allows it ", std::to_string(most),
                                     "; compile on this machine with --target cuda"});
    }
    const int shared_bytes = 1024 * launch.shared_kibibytes;
    if (shared_bytes > 0) {
      check(driver().set_function_attribute(function, kFunctionLaunchShared, shared_bytes),
            "give a kernel its shared memory");
    }
    launches_.push_back(
        {function, launch.blocks, launch.threads, static_cast<unsigned>(shared_bytes)});
  }
}

void DeviceKernel::launch(const Stream& stream, void** parameters) const {
  for (const Launch& next : launches_) {
    check(driver().launch(next.function, next.blocks, 1, 1, next.threads, 1, 1, next.shared_bytes,
                          stream.get(), parameters, nullptr),
          "launch a kernel");
  }
}

}  // namespace ingot::engine::cuda
