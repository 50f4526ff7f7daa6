#include "runtime/device/workspace.h"

#include <algorithm>

#include "runtime/platform/error.h"

namespace ingot::engine {
namespace {

KernelHost::Options host_options(const Manifest& manifest, int threads, bool pin_threads) {
  KernelHost::Options options{.threads = threads, .pin_threads = pin_threads};
  for (const KernelInfo& kernel : manifest.kernels) {
    options.shared_scratch_bytes =
        std::max(options.shared_scratch_bytes, kernel.shared_scratch_bytes);
    options.thread_scratch_bytes =
        std::max(options.thread_scratch_bytes, kernel.thread_scratch_bytes);
  }
  return options;
}

}  // namespace

Workspace::Workspace(const HostImage& image, int threads, bool pin_threads)
    : image_(image),
      host_(host_options(image.manifest, threads, pin_threads)),
      arguments_(image.manifest.max_arguments) {
  for (const size_t bytes : buffer_sizes(image.manifest)) {
    buffers_.push_back(own_.emplace_back(bytes).data());
  }
  // The manifest's reader makes sure that no step writes to the parameters.
  buffers_[Manifest::kParameters] = const_cast<std::byte*>(image.parameters.data());
}

void Workspace::redirect(size_t buffer, void* data) {
  buffers_[buffer] = data != nullptr ? static_cast<std::byte*>(data) : own_[buffer].data();
}

void Workspace::call(const KernelStep& step) {
  for (size_t i = 0; i < step.addresses.size(); ++i) arguments_[i] = locate(step.addresses[i]);
  const auto kernel = reinterpret_cast<IngotKernel>(image_.symbols[step.kernel]);
  if (host_.call(kernel, arguments_.data()) != INGOT_FAULT_NONE) fail_on_index(step);
}

std::vector<size_t> buffer_sizes(const Manifest& manifest) {
  std::vector<size_t> sizes(manifest.first_output() + manifest.plans[0].outputs.size());
  const auto need = [&](size_t buffer, size_t bytes) {
    sizes[buffer] = std::max(sizes[buffer], bytes);
  };
  for (const Plan& plan : manifest.plans) {
    need(Manifest::kArena, plan.arena_bytes);
    size_t buffer = Manifest::kFirstInput;
    for (const Port& port : plan.inputs) need(buffer++, port.bytes);
    for (const Port& port : plan.outputs) need(buffer++, port.bytes);
    // A state may outgrow its input, and can then still be read and cut back.
    for (size_t back = 1; back <= plan.state_count; ++back) {
      need(manifest.first_output() - back, plan.outputs[plan.outputs.size() - back].bytes);
    }
  }
  return sizes;
}

std::string origins_text(const std::vector<std::string>& origins) {
  std::string text;
  for (const std::string& origin : origins) text += (text.empty() ? " in " : ", ") + origin;
  return text;
}

void fail_on_index(const KernelStep& step) {
  fail(INGOT_ERROR_RUN,
       {"an index is out of range", origins_text(step.origins), "; check the inputs' values"});
}

}  // namespace ingot::engine
