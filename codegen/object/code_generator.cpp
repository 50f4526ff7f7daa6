#include "codegen/object/code_generator.h"

#include <llvm-c/Core.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Target.h>

#include <cstdio>
#include <cstdlib>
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
  // LLVM cannot be unwound through, and would otherwise abort.
  LLVMInstallFatalErrorHandler([](const char* reason) {
    if (std::string_view(reason).starts_with("IO failure")) {
      std::fprintf(stderr, "error: cannot write the library: %s; check TMPDIR and ulimit -f\n",
                   reason);
      std::_Exit(1);
    }
    std::fprintf(stderr, "error: this is a bug in Ingot: LLVM failed: %s\n", reason);
    std::_Exit(3);
  });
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

}  // namespace

CodeGenerator::CodeGenerator(const Target& target)
    : machine_(create_machine(target), LLVMDisposeTargetMachine) {}

std::string CodeGenerator::generate(LLVMModuleRef module, LLVMCodeGenFileType kind) const {
  LLVMMemoryBufferRef buffer = nullptr;
  char* error = nullptr;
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
