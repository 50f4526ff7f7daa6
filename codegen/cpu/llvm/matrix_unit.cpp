#include "codegen/cpu/llvm/matrix_unit.h"

namespace ingot::cpu {

MatrixUnit::MatrixUnit(const LlvmModule& module, const std::vector<MatrixRegister>& registers)
    : module_(module), registers_(registers) {
  if (registers.empty()) return;
  // The layout of AMX's configuration: a palette, then each register's bytes per row and its rows.
  constexpr size_t kRowBytes = 16;
  constexpr size_t kRows = 48;
  std::vector<LLVMValueRef> bytes(64, module.integer(DType::UInt8, 0));
  bytes[0] = module.integer(DType::UInt8, 1);
  for (size_t i = 0; i < registers.size(); ++i) {
    const MatrixRegister& shape = registers[i];
    bytes[kRowBytes + 2 * i] =
        module.integer(DType::UInt8, shape.row_elements * size_of(shape.type));
    bytes[kRows + i] = module.integer(DType::UInt8, shape.rows);
  }
  module.call_intrinsic("llvm.x86.ldtilecfg", {},
                        {module.constant_in_memory(module.vector_of(bytes))});
}

void MatrixUnit::emit(const MatrixStep& step, LLVMValueRef address) const {
  const auto name_of = [&](int matrix) { return module_.integer(DType::UInt8, matrix); };
  LLVMValueRef pitch =
      module_.integer(DType::Int64, step.pitch * size_of(registers_.at(step.matrix).type));
  switch (step.kind) {
    case MatrixStep::Kind::Clear:
      module_.call_intrinsic("llvm.x86.tilezero", {}, {name_of(step.matrix)});
      break;
    case MatrixStep::Kind::Load:
      module_.call_intrinsic("llvm.x86.tileloadd64", {}, {name_of(step.matrix), address, pitch});
      break;
    case MatrixStep::Kind::Store:
      module_.call_intrinsic("llvm.x86.tilestored64", {}, {name_of(step.matrix), address, pitch});
      break;
    case MatrixStep::Kind::MultiplyAdd:
      module_.call_intrinsic(
          is_float(registers_.at(step.left).type) ? "llvm.x86.tdpbf16ps" : "llvm.x86.tdpbusd", {},
          {name_of(step.matrix), name_of(step.left), name_of(step.right)});
  }
}

void MatrixUnit::release() const {
  if (!registers_.empty()) module_.call_intrinsic("llvm.x86.tilerelease", {}, {});
}

}  // namespace ingot::cpu
