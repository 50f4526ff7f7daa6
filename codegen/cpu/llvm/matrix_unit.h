#pragma once

#include "codegen/cpu/llvm/llvm_module.h"
#include "codegen/loop/kernel.h"

namespace ingot::cpu {

/// Emits the MatrixSteps of one phase, as AMX's instructions.
class MatrixUnit {
 public:
  /// Shapes the registers, if there are any.
  MatrixUnit(const LlvmModule& module, const std::vector<MatrixRegister>& registers);

  /// `address` is that of the step's first element, if it has one.
  void emit(const MatrixStep& step, LLVMValueRef address) const;
  /// Gives the registers up, so that the system need not save them at each switch of threads.
  void release() const;

 private:
  const LlvmModule& module_;
  const std::vector<MatrixRegister>& registers_;
};

}  // namespace ingot::cpu
