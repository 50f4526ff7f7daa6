#pragma once

#include "codegen/cpu/llvm/llvm_module.h"

// Instructions for narrow results, which LLVM does not find by itself.
namespace ingot::cpu {

/// The uint8 of round(`value`) + `zero_point`, saturated. Null if the target has no shorter way to
/// it than those steps.
LLVMValueRef emit_packed_bytes(const LlvmModule& module, LLVMValueRef value, int zero_point);

/// The bits of the float32 `value` as a bfloat16, or null likewise. x86 flushes denormal numbers,
/// so this is only for the precision bf16, and not for a model's own casts.
LLVMValueRef emit_bfloat16_instruction(const LlvmModule& module, LLVMValueRef value);

/// Op::Lookup, on an `index` of `type`.
LLVMValueRef emit_lookup(const LlvmModule& module, DType type, LLVMValueRef index,
                         const std::vector<int>& table);

}  // namespace ingot::cpu
