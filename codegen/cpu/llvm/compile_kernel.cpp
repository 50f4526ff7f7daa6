#include "codegen/cpu/llvm/compile_kernel.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include "codegen/cpu/llvm/kernel_emitter.h"
#include "codegen/object/code_generator.h"
#include "codegen/object/llvm_guard.h"
#include "support/error.h"

namespace ingot::cpu {
namespace {

// The loop IR is already tiled, unrolled and vectorised, so LLVM only tidies scalars. Passes that
// would invent calls (loop idioms) or reshape the loops are left out.
constexpr const char* kPasses =
    "function(mem2reg,instsimplify,early-cse,simplifycfg,loop-mssa(licm),early-cse,adce)";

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

ObjectCode generate(const Kernel& kernel, const std::string& symbol, const Target& target,
                    const Listings& listings) {
  const CodeGenerator generator(target);
  LlvmModule module(symbol, target);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(generator.machine());
  LLVMSetModuleDataLayout(module.module(), layout);
  LLVMDisposeTargetData(layout);
  emit_kernel(module, kernel, symbol);
  optimize(module.module(), generator.machine());

  std::map<Listing, std::string> texts;
  if (listings.contains(Listing::Llvm)) {
    texts[Listing::Llvm] = take_message(LLVMPrintModuleToString(module.module()));
  }
  if (listings.contains(Listing::Assembly)) {
    const std::unique_ptr<LLVMOpaqueModule, decltype(&LLVMDisposeModule)> copy(
        LLVMCloneModule(module.module()), LLVMDisposeModule);
    texts[Listing::Assembly] = generator.assembly_of(copy.get());
  }
  ObjectCode code = generator.object_of(module.module());
  code.listings = std::move(texts);
  return code;
}

}  // namespace

ObjectCode compile_kernel(const Kernel& kernel, const std::string& symbol, const Target& target,
                          const Listings& listings) {
  ObjectCode code;
  guard_llvm([&] { code = generate(kernel, symbol, target, listings); });
  return code;
}

}  // namespace ingot::cpu
