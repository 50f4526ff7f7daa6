#pragma once

#include <span>

#include "codegen/cpu/llvm/arithmetic_emitter.h"
#include "graph/ir/expr.h"

namespace ingot::cpu {

/// Emits `dot`, a DotAdd, on the values of its operands: as the target's instruction for it, or
/// else as plain arithmetic that gives the same.
LLVMValueRef emit_dot_add(const LlvmModule& module, const ArithmeticEmitter& arithmetic,
                          const Expr& dot, std::span<const LLVMValueRef> operands);

}  // namespace ingot::cpu
