#pragma once

#include <unordered_map>

#include "codegen/cpu/llvm/arithmetic_emitter.h"
#include "graph/ir/expr.h"

namespace ingot::cpu {

/// Emits the expressions and memory accesses of one phase.
class ExpressionEmitter {
 public:
  ExpressionEmitter(const LlvmModule& module, LLVMValueRef kernel_context);

  enum class Access : uint8_t { Read, Write, WriteOneNan };

  void bind_buffer(const Value& buffer, LLVMValueRef address, Access access);
  void bind_value(const Expr& variable, LLVMValueRef value);
  /// For a mutable variable, which lives in a stack slot until LLVM promotes it.
  void bind_slot(const Expr& variable, LLVMValueRef slot);
  LLVMValueRef slot_of(const Expr& variable) const { return slots_.at(variable); }

  LLVMValueRef evaluate(const Expr& expr);
  LLVMValueRef evaluate_address(const Value& buffer, const Expr& index);
  void store(const Value& buffer, const Expr& index, const Expr& value);
  void prefetch(const Value& buffer, const Expr& index);

 private:
  struct Buffer {
    LLVMValueRef address;
    Access access;
  };

  LLVMValueRef emit(const Expr& expr);
  LLVMValueRef emit_operation(const Expr& expr);
  LLVMValueRef emit_cast(const Expr& expr);
  LLVMValueRef emit_binary(const Expr& expr);
  LLVMValueRef emit_guard(const Expr& expr);
  LLVMValueRef emit_if(LLVMValueRef condition, const std::function<LLVMValueRef()>& if_true,
                       const std::function<LLVMValueRef()>& if_false);
  LLVMValueRef emit_checked_index(const Expr& expr);
  LLVMValueRef emit_load(const Expr& load);
  LLVMValueRef load_adjacent(const Value& buffer, LLVMValueRef address, int lanes);
  LLVMValueRef address_of(const Value& buffer, const Expr& index);
  std::vector<LLVMValueRef> lane_addresses(const Value& buffer, const Expr& index);

  const LlvmModule& module_;
  LLVMBuilderRef builder_;
  LLVMValueRef kernel_context_;
  ArithmeticEmitter arithmetic_;
  std::unordered_map<Value, Buffer> buffers_;
  std::unordered_map<Expr, LLVMValueRef> values_;
  std::unordered_map<Expr, LLVMValueRef> slots_;
  /// What the current statement has computed on the way to the current block.
  std::unordered_map<Expr, LLVMValueRef> computed_;
  /// Inside a Guard that differs between lanes: those that are evaluated. At least one is.
  LLVMValueRef mask_ = nullptr;
};

}  // namespace ingot::cpu
