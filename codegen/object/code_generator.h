#pragma once

#include <llvm-c/TargetMachine.h>

#include <memory>
#include <string>

#include "codegen/object/object_code.h"

namespace ingot {

/// LLVM's back end for one target. Make it, and the modules that it is given, within guard_llvm().
class CodeGenerator {
 public:
  explicit CodeGenerator(const Target& target);

  LLVMTargetMachineRef machine() const { return machine_.get(); }
  /// Both change `module`. Its functions gain the narrow features of the intrinsics that it names.
  ObjectCode object_of(LLVMModuleRef module) const;
  std::string assembly_of(LLVMModuleRef module) const;

 private:
  std::set<std::string> enable_narrow_features(LLVMModuleRef module) const;
  std::string generate(LLVMModuleRef module, LLVMCodeGenFileType kind) const;

  Target target_;
  std::unique_ptr<LLVMOpaqueTargetMachine, void (*)(LLVMTargetMachineRef)> machine_;
};

/// The processor and features that LLVM is told. Only the target's basic features are on.
std::string baseline_cpu(const Target& target);
std::string feature_string(const Target& target);

/// The text of a message from LLVM, which is freed.
std::string take_message(char* text);

}  // namespace ingot
