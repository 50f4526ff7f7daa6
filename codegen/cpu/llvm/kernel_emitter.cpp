#include "codegen/cpu/llvm/kernel_emitter.h"

#include <algorithm>
#include <array>
#include <cstddef>

#include "codegen/cpu/llvm/expression_emitter.h"
#include "codegen/cpu/llvm/matrix_unit.h"
#include "ingot/kernel_abi.h"
#include "support/error.h"

namespace ingot::cpu {
namespace {

// Both architectures have 64-bit pointers, so the host's offsetof() holds for the target.
constexpr int64_t kPointerBytes = 8;
static_assert(sizeof(void*) == kPointerBytes);

class StatementEmitter {
 public:
  StatementEmitter(const LlvmModule& module, ExpressionEmitter& expressions,
                   const MatrixUnit& matrices)
      : module_(module),
        builder_(module.builder()),
        expressions_(expressions),
        matrices_(matrices) {}

  void emit(const Statements& body) {
    for (const Statement& statement : body) std::visit(*this, statement.action);
  }

  void operator()(const Define& s) {
    LLVMValueRef value = expressions_.evaluate(s.value);
    if (!s.is_mutable) {
      expressions_.bind_value(s.variable, value);
      return;
    }
    expressions_.bind_slot(s.variable, module_.stack_slot(LLVMTypeOf(value)));
    LLVMBuildStore(builder_, value, expressions_.slot_of(s.variable));
  }

  void operator()(const Collective& /*statement*/) { bug("a CPU has no collective operations"); }

  void operator()(const Assign& s) {
    LLVMBuildStore(builder_, expressions_.evaluate(s.value), expressions_.slot_of(s.variable));
  }

  void operator()(const Store& s) { expressions_.store(s.buffer, s.index, s.value); }

  void operator()(const Prefetch& s) { expressions_.prefetch(s.buffer, s.index); }

  void operator()(const MatrixStep& s) {
    matrices_.emit(s, s.buffer ? expressions_.evaluate_address(s.buffer, s.index) : nullptr);
  }

  void operator()(const For& s) {
    LLVMValueRef extent = expressions_.evaluate(s.extent);
    LLVMValueRef zero = module_.integer(DType::Int64, 0);
    LLVMBasicBlockRef before = module_.current_block();
    LLVMBasicBlockRef body = module_.new_block(s.variable.name().c_str());
    LLVMBasicBlockRef after = module_.new_block("done");
    LLVMBuildCondBr(builder_, LLVMBuildICmp(builder_, LLVMIntSLT, zero, extent, ""), body, after);

    module_.continue_in(body);
    LLVMValueRef index = LLVMBuildPhi(builder_, LLVMTypeOf(zero), "");
    LLVMAddIncoming(index, &zero, &before, 1);
    expressions_.bind_value(s.variable, index);
    emit(s.body);
    LLVMValueRef next = LLVMBuildNSWAdd(builder_, index, module_.integer(DType::Int64, 1), "");
    LLVMBasicBlockRef last = module_.current_block();
    LLVMAddIncoming(index, &next, &last, 1);
    LLVMBuildCondBr(builder_, LLVMBuildICmp(builder_, LLVMIntNE, next, extent, ""), body, after);
    module_.continue_in(after);
  }

  void operator()(const While& s) {
    LLVMBasicBlockRef test = module_.new_block("while");
    LLVMBasicBlockRef body = module_.new_block("do");
    LLVMBasicBlockRef after = module_.new_block("done");
    LLVMBuildBr(builder_, test);
    module_.continue_in(test);
    LLVMBuildCondBr(builder_, expressions_.evaluate(s.condition), body, after);
    emit_block(body, s.body, test);
    module_.continue_in(after);
  }

  void operator()(const When& s) {
    LLVMValueRef condition = expressions_.evaluate(s.condition);
    LLVMBasicBlockRef then_block = module_.new_block("then");
    LLVMBasicBlockRef else_block = module_.new_block("else");
    LLVMBasicBlockRef after = module_.new_block("endif");
    LLVMBuildCondBr(builder_, condition, then_block, else_block);
    emit_block(then_block, s.then_body, after);
    emit_block(else_block, s.else_body, after);
    module_.continue_in(after);
  }

 private:
  void emit_block(LLVMBasicBlockRef block, const Statements& body, LLVMBasicBlockRef next) {
    module_.continue_in(block);
    emit(body);
    LLVMBuildBr(builder_, next);
  }

  const LlvmModule& module_;
  LLVMBuilderRef builder_;
  ExpressionEmitter& expressions_;
  const MatrixUnit& matrices_;
};

// The signatures of IngotPhase and of IngotKernelContext::parallel_for.
std::vector<LLVMTypeRef> phase_parameters(const LlvmModule& module) {
  LLVMTypeRef pointer = module.pointer_type();
  return {pointer, pointer, module.register_type(DType::Int64), pointer};
}

LLVMTypeRef parallel_for_type(const LlvmModule& module) {
  LLVMTypeRef pointer = module.pointer_type();
  std::array parameters = {pointer, pointer, pointer, module.register_type(DType::Int64)};
  return LLVMFunctionType(LLVMVoidTypeInContext(module.context()), parameters.data(), 4, 0);
}

LLVMValueRef emit_phase(LlvmModule& module, const Kernel& kernel, const Phase& phase,
                        const std::string& name) {
  LLVMValueRef function = module.start_function(name, phase_parameters(module));
  LLVMSetLinkage(function, LLVMInternalLinkage);
  LLVMValueRef arguments = LLVMGetParam(function, 0);
  LLVMValueRef context = LLVMGetParam(function, 1);
  ExpressionEmitter expressions(module, context);
  expressions.bind_value(phase.item, LLVMGetParam(function, 2));

  using Access = ExpressionEmitter::Access;
  const Access shared_write = phase.unifies_nans ? Access::WriteOneNan : Access::Write;
  int64_t position = 0;
  const auto next_argument = [&] {
    return module.load_pointer(arguments, kPointerBytes * position++);
  };
  for (const KernelInput& input : kernel.inputs) {
    expressions.bind_buffer(input.buffer, next_argument(), Access::Read);
  }
  for (const Value& output : kernel.outputs)
    expressions.bind_buffer(output, next_argument(), shared_write);
  LLVMValueRef shared = module.load_pointer(context, offsetof(IngotKernelContext, shared_scratch));
  for (const ScratchBuffer& scratch : kernel.scratch) {
    LLVMValueRef base = scratch.is_shared ? shared : LLVMGetParam(function, 3);
    expressions.bind_buffer(scratch.buffer, module.byte_offset(base, scratch.offset),
                            scratch.is_shared ? shared_write : Access::Write);
  }

  const MatrixUnit matrices(module, phase.matrices);
  StatementEmitter(module, expressions, matrices).emit(phase.body);
  matrices.release();
  LLVMBuildRetVoid(module.builder());
  return function;
}

}  // namespace

void emit_kernel(LlvmModule& module, const Kernel& kernel, const std::string& symbol) {
  std::vector<LLVMValueRef> phases;
  for (const Phase& phase : kernel.phases) {
    phases.push_back(
        emit_phase(module, kernel, phase, fmt::format("{}.{}", symbol, phases.size())));
  }
  LLVMValueRef entry =
      module.start_function(symbol, {module.pointer_type(), module.pointer_type()});
  LLVMValueRef context = LLVMGetParam(entry, 1);
  LLVMValueRef parallel_for =
      module.load_pointer(context, offsetof(IngotKernelContext, parallel_for));
  ExpressionEmitter expressions(module, context);
  for (const Statement& statement : kernel.symbols) {
    const auto& [symbol, load, is_mutable] = std::get<Define>(statement.action);
    const auto input = std::ranges::find(kernel.inputs, load.source(), &KernelInput::buffer);
    const int64_t position = input - kernel.inputs.begin();
    expressions.bind_buffer(input->buffer,
                            module.load_pointer(LLVMGetParam(entry, 0), kPointerBytes * position),
                            ExpressionEmitter::Access::Read);
    expressions.bind_value(symbol, expressions.evaluate(load));
  }
  for (size_t i = 0; i < phases.size(); ++i) {
    const Phase& phase = kernel.phases[i];
    std::array arguments = {
        context, phases[i], LLVMGetParam(entry, 0),
        expressions.evaluate(phase.true_items.has_value() ? phase.true_items : phase.items)};
    LLVMBuildCall2(module.builder(), parallel_for_type(module), parallel_for, arguments.data(), 4,
                   "");
  }
  LLVMBuildRetVoid(module.builder());
}

}  // namespace ingot::cpu
