#include <llvm-c/Analysis.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "codegen/cpu/kernel_emitter.h"
#include "codegen/cpu/library.h"
#include "support/error.h"

namespace ingot {
namespace {

// The loop IR is already tiled, unrolled and vectorised, so LLVM only tidies scalars. Passes that
// would invent calls (loop idioms) or reshape the loops are left out.
constexpr const char* kPasses =
    "function(mem2reg,instsimplify,early-cse,simplifycfg,loop-mssa(licm),early-cse,adce)";

using Message = std::unique_ptr<char, decltype(&LLVMDisposeMessage)>;
using TargetMachine = std::unique_ptr<LLVMOpaqueTargetMachine, decltype(&LLVMDisposeTargetMachine)>;

std::string take_message(char* text) {
  const Message owner(text, LLVMDisposeMessage);
  return text != nullptr ? text : "";
}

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
    std::fprintf(stderr, "error: this is a bug in Ingot: LLVM failed: %s\n", reason);
    std::_Exit(3);
  });
}

TargetMachine create_machine(const Target& target) {
  static std::once_flag initialized;
  std::call_once(initialized, initialize_llvm);
  LLVMTargetRef back_end = nullptr;
  char* error = nullptr;
  if (LLVMGetTargetFromTriple(target.triple().c_str(), &back_end, &error)) {
    bug("LLVM has no back end for {}: {}", target.triple(), take_message(error));
  }
  return {LLVMCreateTargetMachine(back_end, target.triple().c_str(), baseline_cpu(target).c_str(),
                                  feature_string(target).c_str(), LLVMCodeGenLevelDefault,
                                  LLVMRelocPIC, LLVMCodeModelSmall),
          LLVMDisposeTargetMachine};
}

void optimize(LLVMModuleRef module, LLVMTargetMachineRef machine) {
  char* message = nullptr;
  const bool is_broken = LLVMVerifyModule(module, LLVMReturnStatusAction, &message);
  const std::string complaint = take_message(message);
  if (is_broken) bug("invalid LLVM code: {}", complaint);

  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(module, kPasses, machine, options);
  LLVMDisposePassBuilderOptions(options);
  if (error != nullptr) bug("LLVM's passes failed: {}", LLVMGetErrorMessage(error));
}

// Changes `module`.
std::string generate_code(LLVMModuleRef module, LLVMTargetMachineRef machine,
                          LLVMCodeGenFileType kind) {
  LLVMMemoryBufferRef buffer = nullptr;
  char* error = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, kind, &error, &buffer)) {
    bug("LLVM could not generate code: {}", take_message(error));
  }
  std::string bytes(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
  LLVMDisposeMemoryBuffer(buffer);
  return bytes;
}

}  // namespace

ObjectCode compile_kernel(const Kernel& kernel, const std::string& symbol, const Target& target,
                          ObjectListings listings) {
  const TargetMachine machine = create_machine(target);
  LlvmModule module(symbol, target);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine.get());
  LLVMSetModuleDataLayout(module.module(), layout);
  LLVMDisposeTargetData(layout);
  emit_kernel(module, kernel, symbol);
  optimize(module.module(), machine.get());

  ObjectCode code;
  if (listings.llvm) code.llvm_text = take_message(LLVMPrintModuleToString(module.module()));
  if (listings.assembly) {
    const std::unique_ptr<LLVMOpaqueModule, decltype(&LLVMDisposeModule)> copy(
        LLVMCloneModule(module.module()), LLVMDisposeModule);
    code.assembly_text = generate_code(copy.get(), machine.get(), LLVMAssemblyFile);
  }
  const std::string object = generate_code(module.module(), machine.get(), LLVMObjectFile);
  const auto bytes = std::as_bytes(std::span(object));
  code.object.assign(bytes.begin(), bytes.end());
  return code;
}

ObjectCode embed_data(const std::string& data, const std::string& symbol, const Target& target) {
  const TargetMachine machine = create_machine(target);
  const LlvmModule module(symbol, target);
  LLVMValueRef content = LLVMConstStringInContext2(module.context(), data.data(), data.size(), 1);
  LLVMValueRef global = LLVMAddGlobal(module.module(), LLVMTypeOf(content), symbol.c_str());
  LLVMSetInitializer(global, content);
  LLVMSetGlobalConstant(global, 1);
  LLVMSetAlignment(global, 16);
  const std::string object = generate_code(module.module(), machine.get(), LLVMObjectFile);
  const auto bytes = std::as_bytes(std::span(object));
  return {{bytes.begin(), bytes.end()}};
}

}  // namespace ingot
