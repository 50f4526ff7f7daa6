#include "codegen/cpu/llvm/llvm_module.h"

#include <numeric>
#include "codegen/object/code_generator.h"
#include "support/error.h"

namespace ingot::cpu {
namespace {

LLVMTypeRef widened(LLVMTypeRef element, int lanes) {
  return lanes == 1 ? element : LLVMVectorType(element, lanes);
}

}  // namespace

LlvmModule::LlvmModule(const std::string& name, const Target& target)
    : target_(target),
      context_(LLVMContextCreate()),
      module_(LLVMModuleCreateWithNameInContext(name.c_str(), context_)),
      builder_(LLVMCreateBuilderInContext(context_)) {
  LLVMSetTarget(module_, target.triple().c_str());
}

LlvmModule::~LlvmModule() {
  LLVMDisposeBuilder(builder_);
  LLVMDisposeModule(module_);
  LLVMContextDispose(context_);
}

LLVMTypeRef LlvmModule::register_type(DType type, int lanes) const {
  if (type == DType::Bool) return widened(LLVMInt1TypeInContext(context_), lanes);
  return memory_type(accumulator_type(type), lanes);
}

LLVMTypeRef LlvmModule::memory_type(DType type, int lanes) const {
  if (type == DType::Float32) return widened(LLVMFloatTypeInContext(context_), lanes);
  if (type == DType::Float64) return widened(LLVMDoubleTypeInContext(context_), lanes);
  return widened(LLVMIntTypeInContext(context_, static_cast<unsigned>(8 * size_of(type))), lanes);
}

LLVMValueRef LlvmModule::constant(Scalar value, int lanes) const {
  LLVMTypeRef type = register_type(value.dtype());
  LLVMValueRef element = is_float(value.dtype())
                             ? LLVMConstReal(type, value.as_float())
                             : LLVMConstInt(type, value.bits(), is_signed_integer(value.dtype()));
  std::vector<LLVMValueRef> elements(lanes, element);
  return lanes == 1 ? element : LLVMConstVector(elements.data(), lanes);
}

LLVMValueRef LlvmModule::integer(DType type, int64_t value, int lanes) const {
  return constant(Scalar::of_integer(type, value), lanes);
}

LLVMValueRef LlvmModule::splat(LLVMValueRef scalar, int lanes) const {
  if (lanes == 1) return scalar;
  LLVMValueRef empty = LLVMGetPoison(widened(LLVMTypeOf(scalar), lanes));
  LLVMValueRef first =
      LLVMBuildInsertElement(builder_, empty, scalar, integer(DType::Int32, 0), "");
  return LLVMBuildShuffleVector(builder_, first, empty, integer(DType::Int32, 0, lanes), "");
}

LLVMValueRef LlvmModule::lane(LLVMValueRef value, int position) const {
  if (lanes_of(value) == 1) return value;
  return LLVMBuildExtractElement(builder_, value, integer(DType::Int32, position), "");
}

LLVMValueRef LlvmModule::vector_of(const std::vector<LLVMValueRef>& elements) const {
  const auto lanes = static_cast<int>(elements.size());
  if (lanes == 1) return elements[0];
  LLVMValueRef vector = LLVMGetPoison(widened(LLVMTypeOf(elements[0]), lanes));
  for (int i = 0; i < lanes; ++i) {
    vector = LLVMBuildInsertElement(builder_, vector, elements[i], integer(DType::Int32, i), "");
  }
  return vector;
}

LLVMValueRef LlvmModule::shuffle(LLVMValueRef a, LLVMValueRef b,
                                 const std::vector<int>& pattern) const {
  if (pattern.size() == 1) return lane(pattern[0] < lanes_of(a) ? a : b, pattern[0] % lanes_of(a));
  std::vector<LLVMValueRef> lanes;
  for (const int lane : pattern) lanes.push_back(integer(DType::Int32, lane));
  return LLVMBuildShuffleVector(builder_, a, b, vector_of(lanes), "");
}

LLVMValueRef LlvmModule::slice(LLVMValueRef vector, int first, int count) const {
  if (first == 0 && count == lanes_of(vector)) return vector;
  std::vector<int> pattern(count);
  for (int i = 0; i < count; ++i) pattern[i] = (first + i) % lanes_of(vector);
  return shuffle(vector, vector, pattern);
}

LLVMValueRef LlvmModule::concatenate(std::vector<LLVMValueRef> vectors) const {
  for (size_t count = vectors.size(); count > 1; count /= 2) {
    std::vector<int> pattern(size_t{2} * lanes_of(vectors[0]));
    std::iota(pattern.begin(), pattern.end(), 0);
    for (size_t i = 0; i < count / 2; ++i)
      vectors[i] = shuffle(vectors[2 * i], vectors[2 * i + 1], pattern);
  }
  return vectors[0];
}

LLVMValueRef LlvmModule::constant_in_memory(LLVMValueRef value) const {
  for (LLVMValueRef known = LLVMGetFirstGlobal(module_); known != nullptr;
       known = LLVMGetNextGlobal(known)) {
    if (LLVMGetInitializer(known) == value) return known;
  }
  LLVMValueRef global = LLVMAddGlobal(module_, LLVMTypeOf(value), "table");
  LLVMSetInitializer(global, value);
  LLVMSetGlobalConstant(global, 1);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  LLVMSetAlignment(global, 64);
  return global;
}

LLVMValueRef LlvmModule::byte_offset(LLVMValueRef pointer, int64_t bytes) const {
  LLVMValueRef offset = integer(DType::Int64, bytes);
  return LLVMBuildGEP2(builder_, memory_type(DType::UInt8), pointer, &offset, 1, "");
}

LLVMValueRef LlvmModule::load_pointer(LLVMValueRef base, int64_t offset) const {
  return LLVMBuildLoad2(builder_, pointer_type(), byte_offset(base, offset), "");
}

void LlvmModule::mark_invariant(LLVMValueRef load) const {
  constexpr std::string_view kKind = "invariant.load";
  LLVMSetMetadata(load, LLVMGetMDKindIDInContext(context_, kKind.data(), kKind.size()),
                  LLVMMetadataAsValue(context_, LLVMMDNodeInContext2(context_, nullptr, 0)));
}

LLVMValueRef LlvmModule::call_intrinsic(const std::string& name, std::vector<LLVMTypeRef> overloads,
                                        std::vector<LLVMValueRef> arguments) const {
  const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
  INGOT_CHECK(id != 0);
  LLVMValueRef function =
      LLVMGetIntrinsicDeclaration(module_, id, overloads.data(), overloads.size());
  return LLVMBuildCall2(builder_, LLVMGlobalGetValueType(function), function, arguments.data(),
                        arguments.size(), "");
}

LLVMValueRef LlvmModule::start_function(const std::string& name,
                                        std::vector<LLVMTypeRef> parameters) {
  LLVMValueRef function = LLVMAddFunction(
      module_, name.c_str(),
      LLVMFunctionType(LLVMVoidTypeInContext(context_), parameters.data(), parameters.size(), 0));
  const auto set = [&](std::string_view key, const std::string& value) {
    LLVMAddAttributeAtIndex(
        function, LLVMAttributeFunctionIndex,
        LLVMCreateStringAttribute(context_, key.data(), key.size(), value.data(), value.size()));
  };
  set("target-cpu", baseline_cpu(target_));
  set("target-features", feature_string(target_));
  set("tune-cpu", target_.cpu);
  set("prefer-vector-width", "512");
  set("min-legal-vector-width", std::to_string(8 * target_.vector_bytes));
  set("no-builtins", "");
  constexpr std::string_view kNoUnwind = "nounwind";
  LLVMAddAttributeAtIndex(
      function, LLVMAttributeFunctionIndex,
      LLVMCreateEnumAttribute(
          context_, LLVMGetEnumAttributeKindForName(kNoUnwind.data(), kNoUnwind.size()), 0));
  continue_in(LLVMAppendBasicBlockInContext(context_, function, "entry"));
  return function;
}

LLVMBasicBlockRef LlvmModule::new_block(const char* name) const {
  return LLVMAppendBasicBlockInContext(context_, LLVMGetBasicBlockParent(current_block()), name);
}

LLVMValueRef LlvmModule::stack_slot(LLVMTypeRef type) const {
  LLVMBasicBlockRef here = current_block();
  LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(LLVMGetBasicBlockParent(here));
  LLVMPositionBuilder(builder_, entry, LLVMGetFirstInstruction(entry));
  LLVMValueRef slot = LLVMBuildAlloca(builder_, type, "");
  continue_in(here);
  return slot;
}

int lanes_of(LLVMValueRef value) {
  LLVMTypeRef type = LLVMTypeOf(value);
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? static_cast<int>(LLVMGetVectorSize(type))
                                                     : 1;
}

}  // namespace ingot::cpu
