#pragma once

#include "codegen/loop/kernel.h"
#include "codegen/object/object_code.h"

namespace ingot::cuda {

/// An object file for the host that exports `kernel` as the IngotCudaKernel `symbol`, with a cubin
/// and PTX for each of the target's architectures. Safe on many threads at once.
ObjectCode compile(const Kernel& kernel, const std::string& symbol, const Target& target,
                   const Listings& listings);

}  // namespace ingot::cuda
