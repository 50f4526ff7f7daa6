#include "runtime/loading/preparation.h"

#include <algorithm>
#include <cstring>

#include "runtime/execution/kernel_host.h"

namespace ingot::engine {

Mapping prepare_weights(const Preparation& preparation, const Library& library, Bytes parameters) {
  KernelHost::Options options;
  std::vector<IngotKernel> kernels;
  for (const KernelInfo& info : preparation.kernels) {
    kernels.push_back(library.kernel(info.symbol));
    options.shared_scratch_bytes =
        std::max(options.shared_scratch_bytes, info.shared_scratch_bytes);
    options.thread_scratch_bytes =
        std::max(options.thread_scratch_bytes, info.thread_scratch_bytes);
  }
  KernelHost host(options);
  Mapping prepared(preparation.plan.arena_bytes);
  prepared.populate();
  // The manifest's reader makes sure that no step writes to the parameters.
  const auto locate = [&](Address address) {
    const bool is_prepared = address.buffer == Manifest::kArena;
    return (is_prepared ? prepared.data() : const_cast<std::byte*>(parameters.data())) +
           address.offset;
  };
  for (const Step& step : preparation.plan.steps) {
    if (const auto* copy = std::get_if<CopyStep>(&step.action)) {
      std::memmove(locate(copy->to), locate(copy->from), copy->bytes);
      continue;
    }
    const auto& call = std::get<KernelStep>(step.action);
    std::vector<void*> arguments;
    for (const Address& address : call.addresses) arguments.push_back(locate(address));
    host.call(kernels[call.kernel], arguments.data());
  }
  return prepared;
}

}  // namespace ingot::engine
