#pragma once

#include <llvm-c/Core.h>

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/target/target.h"
#include "graph/ir/scalar.h"

namespace ingot::cpu {

/// A module under construction, in a context of its own, with shorthands for building it. This
/// folder uses LLVM's C interface: it is stable, and its headers are a hundredth the size.
class LlvmModule {
 public:
  LlvmModule(const std::string& name, const Target& target);
  LlvmModule(const LlvmModule&) = delete;
  LlvmModule& operator=(const LlvmModule&) = delete;
  ~LlvmModule();

  const Target& target() const { return target_; }
  LLVMContextRef context() const { return context_; }
  LLVMModuleRef module() const { return module_; }
  LLVMBuilderRef builder() const { return builder_; }

  /// In registers, bool is one bit and the half types are float32. In memory they are integers.
  LLVMTypeRef register_type(DType type, int lanes = 1) const;
  LLVMTypeRef memory_type(DType type, int lanes = 1) const;
  LLVMTypeRef pointer_type() const { return LLVMPointerTypeInContext(context_, 0); }

  LLVMValueRef constant(Scalar value, int lanes = 1) const;
  LLVMValueRef integer(DType type, int64_t value, int lanes = 1) const;
  LLVMValueRef splat(LLVMValueRef scalar, int lanes) const;
  LLVMValueRef lane(LLVMValueRef value, int position) const;
  /// A vector of the elements, or the only one.
  LLVMValueRef vector_of(const std::vector<LLVMValueRef>& elements) const;
  /// Lane i is lane pattern[i] of `a` followed by `b`.
  LLVMValueRef shuffle(LLVMValueRef a, LLVMValueRef b, const std::vector<int>& pattern) const;
  /// `count` lanes of `vector` from the lane `first`, going round as often as it takes.
  LLVMValueRef slice(LLVMValueRef vector, int first, int count) const;
  /// The lanes of alike vectors, whose count is a power of two.
  LLVMValueRef concatenate(std::vector<LLVMValueRef> vectors) const;
  /// The address of read-only memory that holds `value`.
  LLVMValueRef constant_in_memory(LLVMValueRef value) const;
  LLVMValueRef byte_offset(LLVMValueRef pointer, int64_t bytes) const;
  LLVMValueRef load_pointer(LLVMValueRef base, int64_t byte_offset) const;
  /// Marks a load as reading memory that does not change while the kernel runs.
  void mark_invariant(LLVMValueRef load) const;

  LLVMValueRef call_intrinsic(const std::string& name, std::vector<LLVMTypeRef> overloads,
                              std::vector<LLVMValueRef> arguments) const;

  /// Adds a function for the target that returns nothing, and starts building its body.
  LLVMValueRef start_function(const std::string& name, std::vector<LLVMTypeRef> parameters);
  LLVMBasicBlockRef new_block(const char* name) const;
  LLVMBasicBlockRef current_block() const { return LLVMGetInsertBlock(builder_); }
  void continue_in(LLVMBasicBlockRef block) const { LLVMPositionBuilderAtEnd(builder_, block); }
  /// A stack slot in the current function's entry block, where it can become a register.
  LLVMValueRef stack_slot(LLVMTypeRef type) const;

 private:
  const Target& target_;
  LLVMContextRef context_;
  LLVMModuleRef module_;
  LLVMBuilderRef builder_;
};

int lanes_of(LLVMValueRef value);

}  // namespace ingot::cpu
