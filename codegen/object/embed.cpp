// Object files that hold only data.
#include <llvm-c/Core.h>

#include <functional>

#include "codegen/object/code_generator.h"
#include "codegen/object/llvm_guard.h"
#include "ingot/kernel_abi.h"

namespace ingot {
namespace {

ObjectCode generate_constant(const std::string& symbol, const Target& target,
                             const std::function<LLVMValueRef(LLVMModuleRef)>& make_content) {
  // The context owns the module.
  const std::unique_ptr<LLVMOpaqueContext, decltype(&LLVMContextDispose)> context(
      LLVMContextCreate(), LLVMContextDispose);
  LLVMModuleRef module = LLVMModuleCreateWithNameInContext(symbol.c_str(), context.get());
  LLVMSetTarget(module, target.triple().c_str());
  LLVMValueRef content = make_content(module);
  LLVMValueRef global = LLVMAddGlobal(module, LLVMTypeOf(content), symbol.c_str());
  LLVMSetInitializer(global, content);
  LLVMSetGlobalConstant(global, 1);
  LLVMSetAlignment(global, INGOT_BUFFER_ALIGNMENT);
  return CodeGenerator(target).object_of(module);
}

ObjectCode export_constant(const std::string& symbol, const Target& target,
                           const std::function<LLVMValueRef(LLVMModuleRef)>& make_content) {
  ObjectCode code;
  guard_llvm([&] { code = generate_constant(symbol, target, make_content); });
  return code;
}

}  // namespace

ObjectCode embed_data(const std::string& data, const std::string& symbol, const Target& target) {
  return export_constant(symbol, target, [&](LLVMModuleRef module) {
    return LLVMConstStringInContext2(LLVMGetModuleContext(module), data.data(), data.size(), 1);
  });
}

ObjectCode embed_table(const std::vector<TableEntry>& entries, const std::string& symbol,
                       const Target& target) {
  return export_constant(symbol, target, [&](LLVMModuleRef module) {
    LLVMContextRef context = LLVMGetModuleContext(module);
    std::vector<LLVMValueRef> fields;
    for (const TableEntry& entry : entries) {
      const auto* name = std::get_if<std::string>(&entry);
      fields.push_back(
          name != nullptr
              ? LLVMAddGlobal(module, LLVMInt8TypeInContext(context), name->c_str())
              : LLVMConstInt(LLVMInt64TypeInContext(context), std::get<uint64_t>(entry), 0));
    }
    return LLVMConstStructInContext(context, fields.data(), fields.size(), 0);
  });
}

}  // namespace ingot
