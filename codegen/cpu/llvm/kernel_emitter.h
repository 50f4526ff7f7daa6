#pragma once

#include <string>

#include "codegen/cpu/llvm/llvm_module.h"
#include "codegen/loop/kernel.h"

namespace ingot::cpu {

/// Adds `kernel` to `module`: a function per phase, and the exported `symbol` that runs them.
void emit_kernel(LlvmModule& module, const Kernel& kernel, const std::string& symbol);

}  // namespace ingot::cpu
