#pragma once

#include <unordered_map>

#include "codegen/cpu/llvm/llvm_module.h"
#include "graph/ir/op.h"

namespace ingot::cpu {

/// Emits operations on values in registers, with the meanings of graph/ir/scalar.cpp. Nothing here
/// lets LLVM call a library function.
class ArithmeticEmitter {
 public:
  /// `kernel_context` is the IngotKernelContext, whose math table serves the rare functions.
  ArithmeticEmitter(const LlvmModule& module, LLVMValueRef kernel_context)
      : module_(module), builder_(module.builder()), kernel_context_(kernel_context) {}

  LLVMValueRef unary(Op op, DType type, LLVMValueRef a) const;
  LLVMValueRef binary(Op op, DType type, LLVMValueRef a, LLVMValueRef b) const;
  LLVMValueRef cast(DType to, DType from, LLVMValueRef value) const;
  LLVMValueRef horizontal(Op combiner, DType type, LLVMValueRef vector) const;

  /// `value`, with all bits set in each lane where the float `source` is a NaN.
  LLVMValueRef with_nans_of(LLVMValueRef source, LLVMValueRef value) const;

  /// Between a type's form in memory and in registers.
  LLVMValueRef from_memory(DType type, LLVMValueRef stored) const;
  LLVMValueRef to_memory(DType type, LLVMValueRef value) const;
  /// Whether `value` is a bfloat16 whose 16 bits are at hand, so that to_memory() costs nothing.
  bool has_bits(LLVMValueRef value) const { return bfloat16_bits_.contains(value); }
  /// The same as with_nans_of(), on the bits of a bfloat16.
  LLVMValueRef with_one_nan(LLVMValueRef bits) const;

 private:
  LLVMValueRef intrinsic(const char* name, std::vector<LLVMValueRef> arguments) const;
  LLVMValueRef call_math(Op op, LLVMValueRef a, LLVMValueRef b) const;
  LLVMValueRef round(Op op, DType type, LLVMValueRef a) const;
  LLVMValueRef on_floats(Op op, LLVMValueRef a, LLVMValueRef b) const;
  LLVMValueRef float_extreme(Op op, LLVMValueRef a, LLVMValueRef b) const;
  LLVMValueRef on_integers(Op op, DType type, LLVMValueRef a, LLVMValueRef b) const;
  LLVMValueRef divide(Op op, DType type, LLVMValueRef a, LLVMValueRef b) const;
  LLVMValueRef shift(Op op, DType type, LLVMValueRef a, LLVMValueRef count) const;
  LLVMValueRef float_to_narrow_integer(DType to, LLVMValueRef value) const;
  LLVMValueRef float_to_wide_integer(DType to, LLVMValueRef value) const;
  LLVMValueRef widen_float16(LLVMValueRef bits) const;
  LLVMValueRef narrow_to_float16(LLVMValueRef value) const;
  LLVMValueRef narrow_to_bfloat16(LLVMValueRef value) const;

  const LlvmModule& module_;
  LLVMBuilderRef builder_;
  LLVMValueRef kernel_context_;
  /// What from_memory() has widened. LLVM would not see that rounding it again changes nothing.
  mutable std::unordered_map<LLVMValueRef, LLVMValueRef> bfloat16_bits_;
};

}  // namespace ingot::cpu
