#pragma once

#include "codegen/loop/kernel.h"
#include "codegen/object/object_code.h"

namespace ingot::cpu {

/// An object file that exports `kernel` as the IngotKernel `symbol`. Safe on many threads at once.
ObjectCode compile_kernel(const Kernel& kernel, const std::string& symbol, const Target& target,
                          const Listings& listings);

}  // namespace ingot::cpu
