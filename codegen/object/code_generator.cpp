#include "codegen/object/code_generator.h"

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm/Support/ErrorHandling.h>

#include <mutex>
#include <span>

#include "support/error.h"

namespace ingot {
namespace {

void initialize_llvm() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

LLVMTargetMachineRef create_machine(const Target& target) {
  static std::once_flag initialized;
  std::call_once(initialized, initialize_llvm);
  LLVMTargetRef back_end = nullptr;
  char* error = nullptr;
  if (LLVMGetTargetFromTriple(target.triple().c_str(), &back_end, &error)) {
    bug("LLVM has no back end for {}: {}", target.triple(), take_message(error));
  }
  return LLVMCreateTargetMachine(back_end, target.triple().c_str(), baseline_cpu(target).c_str(),
                                 feature_string(target).c_str(), LLVMCodeGenLevelDefault,
                                 LLVMRelocPIC, LLVMCodeModelSmall);
}

// Without a handler, LLVM exits on an error that its back end reports. With one that returns, it
// goes on from a broken state.
void make_errors_fatal(LLVMDiagnosticInfoRef diagnostic, void* /*unused*/) {
  if (LLVMGetDiagInfoSeverity(diagnostic) != LLVMDSError) return;
  llvm::report_fatal_error(take_message(LLVMGetDiagInfoDescription(diagnostic)).c_str());
}

}  // namespace

CodeGenerator::CodeGenerator(const Target& target)
    : machine_(create_machine(target), LLVMDisposeTargetMachine) {}

std::string CodeGenerator::generate(LLVMModuleRef module, LLVMCodeGenFileType kind) const {
  LLVMMemoryBufferRef buffer = nullptr;
  char* error = nullptr;
  LLVMContextSetDiagnosticHandler(LLVMGetModuleContext(module), make_errors_fatal, nullptr);
  if (LLVMTargetMachineEmitToMemoryBuffer(machine(), module, kind, &error, &buffer)) {
    bug("LLVM could not generate code: {}", take_message(error));
  }
  std::string bytes(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
  LLVMDisposeMemoryBuffer(buffer);
  return bytes;
}

ObjectCode CodeGenerator::object_of(LLVMModuleRef module) const {
  const std::string object = generate(module, LLVMObjectFile);
  const auto bytes = std::as_bytes(std::span(object));
  return {{bytes.begin(), bytes.end()}};
}

std::string CodeGenerator::assembly_of(LLVMModuleRef module) const {
  return generate(module, LLVMAssemblyFile);
}

std::string baseline_cpu(const Target& target) {
  return target.architecture == Target::Architecture::X86_64 ? "x86-64" : "generic";
}

std::string feature_string(const Target& target) {
  std::string text;
  for (const std::string& feature : target.features) text += (text.empty() ? "+" : ",+") + feature;
  return text;
}

std::string take_message(char* text) {
  const std::unique_ptr<char, decltype(&LLVMDisposeMessage)> owner(text, LLVMDisposeMessage);
  return text != nullptr ? text : "";
}

}  // namespace ingot
