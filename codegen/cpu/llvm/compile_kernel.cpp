#include <llvm-c/Analysis.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "codegen/cpu/llvm/kernel_emitter.h"
#include "codegen/object/object_code.h"
#include "ingot/kernel_abi.h"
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
    if (std::string_view(reason).starts_with("IO failure")) {
      std::fprintf(stderr, "error: cannot write the library: %s; check TMPDIR and ulimit -f\n",
                   reason);
      std::_Exit(1);
    }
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

ObjectCode export_constant(const LlvmModule& module, LLVMValueRef content,
                           const std::string& symbol) {
  const TargetMachine machine = create_machine(module.target());
  LLVMValueRef global = LLVMAddGlobal(module.module(), LLVMTypeOf(content), symbol.c_str());
  LLVMSetInitializer(global, content);
  LLVMSetGlobalConstant(global, 1);
  LLVMSetAlignment(global, INGOT_BUFFER_ALIGNMENT);
  const std::string object = generate_code(module.module(), machine.get(), LLVMObjectFile);
  const auto bytes = std::as_bytes(std::span(object));
  return {{bytes.begin(), bytes.end()}};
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
  const LlvmModule module(symbol, target);
  return export_constant(
      module, LLVMConstStringInContext2(module.context(), data.data(), data.size(), 1), symbol);
}

ObjectCode embed_table(const std::vector<TableEntry>& entries, const std::string& symbol,
                       const Target& target) {
  const LlvmModule module(symbol, target);
  std::vector<LLVMValueRef> fields;
  for (const TableEntry& entry : entries) {
    const auto* name = std::get_if<std::string>(&entry);
    fields.push_back(
        name != nullptr
            ? LLVMAddGlobal(module.module(), module.memory_type(DType::UInt8), name->c_str())
            : LLVMConstInt(module.memory_type(DType::UInt64), std::get<uint64_t>(entry), 0));
  }
  return export_constant(
      module, LLVMConstStructInContext(module.context(), fields.data(), fields.size(), 0), symbol);
}

}  // namespace ingot
