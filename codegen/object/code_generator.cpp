#include "codegen/object/code_generator.h"

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm/Support/ErrorHandling.h>

#include <array>
#include <mutex>
#include <span>

#include "codegen/target/processors.h"
#include "support/error.h"

namespace ingot {
namespace {

struct NarrowIntrinsic {
  std::string_view prefix;
  const char* feature;
};

// Where two features have an instruction, the first that the target has is taken.
constexpr auto kNarrowIntrinsics = std::to_array<NarrowIntrinsic>({
    {"llvm.x86.avx512.vpdp", "avx512vnni"},
    {"llvm.x86.avx512.vpdp", "avxvnni"},
    {"llvm.x86.avx512.vpermi2var.qi", "avx512vbmi"},
    {"llvm.x86.avx512bf16.", "avx512bf16"},
    {"llvm.x86.ldtilecfg", "amx-tile"},
    {"llvm.x86.tdpbusd", "amx-int8"},
    {"llvm.x86.tdpbf16ps", "amx-bf16"},
    {"llvm.aarch64.neon.sdot", "dotprod"},
    {"llvm.aarch64.neon.smmla", "i8mm"},
    {"llvm.aarch64.neon.bf", "bf16"},
});

std::vector<LLVMValueRef> functions_of(LLVMModuleRef module) {
  std::vector<LLVMValueRef> functions;
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function != nullptr;
       function = LLVMGetNextFunction(function)) {
    functions.push_back(function);
  }
  return functions;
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
    : target_(target), machine_(create_machine(target), LLVMDisposeTargetMachine) {}

std::set<std::string> CodeGenerator::enable_narrow_features(LLVMModuleRef module) const {
  std::set<std::string> features;
  for (LLVMValueRef function : functions_of(module)) {
    size_t length = 0;
    const std::string_view name = LLVMGetValueName2(function, &length);
    for (const NarrowIntrinsic& intrinsic : kNarrowIntrinsics) {
      if (!name.starts_with(intrinsic.prefix) || !target_.has_feature(intrinsic.feature)) continue;
      features.insert(intrinsic.feature);
      break;
    }
  }
  if (features.empty()) return features;
  std::string text = feature_string(target_);
  for (const std::string& feature : features) text += ",+" + feature;
  for (LLVMValueRef function : functions_of(module)) {
    if (LLVMIsDeclaration(function)) continue;
    LLVMAddTargetDependentFunctionAttr(function, "target-features", text.c_str());
  }
  return features;
}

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
  std::set<std::string> features = enable_narrow_features(module);
  const std::string object = generate(module, LLVMObjectFile);
  const auto bytes = std::as_bytes(std::span(object));
  return {{bytes.begin(), bytes.end()}, {}, std::move(features)};
}

std::string CodeGenerator::assembly_of(LLVMModuleRef module) const {
  enable_narrow_features(module);
  return generate(module, LLVMAssemblyFile);
}

std::string baseline_cpu(const Target& target) {
  return target.architecture == Target::Architecture::X86_64 ? "x86-64" : "generic";
}

std::string feature_string(const Target& target) {
  std::string text;
  for (const std::string& feature : basic_features(target))
    text += (text.empty() ? "+" : ",+") + feature;
  return text;
}

std::string take_message(char* text) {
  const std::unique_ptr<char, decltype(&LLVMDisposeMessage)> owner(text, LLVMDisposeMessage);
  return text != nullptr ? text : "";
}

}  // namespace ingot
