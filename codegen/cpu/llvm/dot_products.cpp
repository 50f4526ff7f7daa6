#include "codegen/cpu/llvm/dot_products.h"

#include <algorithm>
#include <array>

namespace ingot::cpu {
namespace {

/// How an intrinsic takes its operands.
enum class Form : uint8_t {
  /// (rows, columns), giving what is to be added.
  Products,
  /// (sums, rows, columns), all as vectors of the sums' type.
  Words,
  /// The same with the rows last.
  WordsExchanged,
  /// (columns, rows), giving pairs of products as int16. They saturate unless the columns are
  /// small.
  Pairs,
  /// (sums, rows, columns), each as its own type.
  Elements,
  /// The same, with the types of the sums and the operands in its name.
  Overloaded,
};

/// It multiplies each group of depth in one vector by the same group in another or, with two
/// `rows`, each of two by each of two.
struct Instruction {
  const char* intrinsic;
  const char* feature;
  DType row_type;
  DType column_type;
  int depth;
  int lanes;
  Form form;
  int rows = 1;
};

constexpr DType kU8 = DType::UInt8;
constexpr DType kI8 = DType::Int8;
constexpr DType kI16 = DType::Int16;
constexpr DType kB16 = DType::BFloat16;

constexpr auto kInstructions = std::to_array<Instruction>({
    {"llvm.x86.avx512.vpdpbusd.512", "avx512vnni", kU8, kI8, 4, 16, Form::Words},
    {"llvm.x86.avx512.vpdpbusd.256", "avx512vnni", kU8, kI8, 4, 8, Form::Words},
    {"llvm.x86.avx512.vpdpbusd.128", "avx512vnni", kU8, kI8, 4, 4, Form::Words},
    {"llvm.x86.avx512.vpdpbusd.256", "avxvnni", kU8, kI8, 4, 8, Form::Words},
    {"llvm.x86.avx512.vpdpbusd.128", "avxvnni", kU8, kI8, 4, 4, Form::Words},
    {"llvm.x86.avx512.vpdpbusd.512", "avx512vnni", kI8, kU8, 4, 16, Form::WordsExchanged},
    {"llvm.x86.avx512.vpdpbusd.256", "avx512vnni", kI8, kU8, 4, 8, Form::WordsExchanged},
    {"llvm.x86.avx512.vpdpbusd.256", "avxvnni", kI8, kU8, 4, 8, Form::WordsExchanged},
    {"llvm.x86.avx512.pmaddubs.w.512", "avx512bw", kI8, kU8, 4, 16, Form::Pairs},
    {"llvm.x86.avx2.pmadd.ub.sw", "avx2", kI8, kU8, 4, 8, Form::Pairs},
    {"llvm.x86.avx512.vpdpwssd.512", "avx512vnni", kI16, kI16, 2, 16, Form::Words},
    {"llvm.x86.avx512.vpdpwssd.256", "avxvnni", kI16, kI16, 2, 8, Form::Words},
    {"llvm.x86.avx512.pmaddw.d.512", "avx512bw", kI16, kI16, 2, 16, Form::Products},
    {"llvm.x86.avx2.pmadd.wd", "avx2", kI16, kI16, 2, 8, Form::Products},
    {"llvm.x86.sse2.pmadd.wd", "sse2", kI16, kI16, 2, 4, Form::Products},
    {"llvm.x86.avx512bf16.dpbf16ps.512", "avx512bf16", kB16, kB16, 2, 16, Form::Elements},
    {"llvm.x86.avx512bf16.dpbf16ps.256", "avx512bf16", kB16, kB16, 2, 8, Form::Elements},
    {"llvm.x86.avx512bf16.dpbf16ps.128", "avx512bf16", kB16, kB16, 2, 4, Form::Elements},
    {"llvm.aarch64.neon.sdot", "dotprod", kI8, kI8, 4, 4, Form::Overloaded},
    {"llvm.aarch64.neon.smmla", "i8mm", kI8, kI8, 8, 4, Form::Overloaded, 2},
    {"llvm.aarch64.neon.bfdot", "bf16", kB16, kB16, 2, 4, Form::Overloaded},
    {"llvm.aarch64.neon.bfmmla", "bf16", kB16, kB16, 4, 4, Form::Elements, 2},
});

bool has_seven_bits(const Expr& bytes) {
  if (bytes.op() != Op::And) return false;
  const Expr& mask = bytes.operand(1);
  const auto bits = (mask.op() == Op::Broadcast ? mask.operand(0) : mask).as_integer();
  return bits && *bits <= INT8_MAX;
}

const Instruction* instruction_for(const Expr& dot, const Target& target) {
  const auto* found = std::ranges::find_if(kInstructions, [&](const Instruction& known) {
    return known.row_type == dot.operand(0).dtype() &&
           known.rows * known.depth == dot.operand(0).lanes() &&
           known.column_type == dot.operand(1).dtype() && known.depth == depth_of_dot(dot) &&
           known.lanes == dot.lanes() && target.has_feature(known.feature) &&
           (known.form != Form::Pairs || has_seven_bits(dot.operand(1)));
  });
  return found != kInstructions.end() ? found : nullptr;
}

// One group of depth as an int32. On Arm, LLVM would load four bytes as a vector and widen them.
LLVMValueRef as_word(const LlvmModule& module, LLVMValueRef group) {
  LLVMTypeRef word = module.register_type(DType::Int32);
  if (LLVMIsALoadInst(group) == nullptr) return LLVMBuildBitCast(module.builder(), group, word, "");
  LLVMBasicBlockRef here = module.current_block();
  LLVMPositionBuilderBefore(module.builder(), group);
  LLVMValueRef load = LLVMBuildLoad2(module.builder(), word, LLVMGetOperand(group, 0), "");
  LLVMSetAlignment(load, 1);
  module.continue_in(here);
  return load;
}

// Integer sums may be added in any order, and LLVM would pick one that needs more registers than a
// tile leaves. It cannot see through an empty piece of assembly.
LLVMValueRef in_this_order(const LlvmModule& module, LLVMValueRef sums) {
  constexpr std::string_view kSameRegister = "=v,0";
  LLVMTypeRef type = LLVMTypeOf(sums);
  LLVMTypeRef signature = LLVMFunctionType(type, &type, 1, 0);
  LLVMValueRef nothing =
      LLVMGetInlineAsm(signature, "", 0, kSameRegister.data(), kSameRegister.size(),
                       /*HasSideEffects=*/1, 0, LLVMInlineAsmDialectATT, 0);
  return LLVMBuildCall2(module.builder(), signature, nothing, &sums, 1, "");
}

LLVMValueRef emit_instruction(const LlvmModule& module, const ArithmeticEmitter& arithmetic,
                              const Instruction& instruction,
                              std::span<const LLVMValueRef> operands) {
  LLVMBuilderRef builder = module.builder();
  LLVMValueRef sums = operands[2];
  LLVMValueRef rows = arithmetic.to_memory(instruction.row_type, operands[0]);
  LLVMValueRef columns = arithmetic.to_memory(instruction.column_type, operands[1]);
  if (instruction.rows == 1) {
    rows = module.splat(as_word(module, rows), instruction.lanes);
  }
  const bool takes_words =
      instruction.form == Form::Words || instruction.form == Form::WordsExchanged;
  LLVMTypeRef type = takes_words ? LLVMTypeOf(sums) : LLVMTypeOf(columns);
  if (instruction.row_type == kB16)
    type = LLVMVectorType(LLVMBFloatTypeInContext(module.context()), lanes_of(columns));
  rows = LLVMBuildBitCast(builder, rows, type, "");
  columns = LLVMBuildBitCast(builder, columns, type, "");
  if (instruction.form == Form::WordsExchanged) std::swap(rows, columns);
  if (instruction.form == Form::Pairs) {
    LLVMValueRef pairs = module.call_intrinsic(instruction.intrinsic, {}, {columns, rows});
    LLVMValueRef ones =
        module.splat(LLVMConstInt(module.register_type(kI16), 1, 0), lanes_of(pairs));
    const char* add_pairs =
        instruction.lanes == 16 ? "llvm.x86.avx512.pmaddw.d.512" : "llvm.x86.avx2.pmadd.wd";
    LLVMValueRef products = module.call_intrinsic(add_pairs, {}, {pairs, ones});
    return in_this_order(module, LLVMBuildAdd(builder, sums, products, ""));
  }
  if (instruction.form == Form::Products) {
    LLVMValueRef products = module.call_intrinsic(instruction.intrinsic, {}, {rows, columns});
    return in_this_order(module, LLVMBuildAdd(builder, sums, products, ""));
  }
  std::vector<LLVMTypeRef> overloads;
  if (instruction.form == Form::Overloaded) overloads = {LLVMTypeOf(sums), type};
  return module.call_intrinsic(instruction.intrinsic, overloads, {sums, rows, columns});
}

LLVMValueRef emit_portable(const LlvmModule& module, const ArithmeticEmitter& arithmetic,
                           const Expr& dot, std::span<const LLVMValueRef> operands) {
  const int depth = depth_of_dot(dot);
  const int columns = dot.operand(1).lanes() / depth;
  // Element `g` of the row's or the column's group, for each lane of the sums.
  const auto factors = [&](size_t side, int g) {
    std::vector<int> pattern(dot.lanes());
    for (int lane = 0; lane < dot.lanes(); ++lane) {
      pattern[lane] = (side == 0 ? lane / columns : lane % columns) * depth + g;
    }
    return arithmetic.cast(dot.dtype(), dot.operand(side).dtype(),
                           module.shuffle(operands[side], operands[side], pattern));
  };
  LLVMValueRef sums = operands[2];
  for (int g = 0; g < depth; ++g) {
    LLVMValueRef row = factors(0, g);
    LLVMValueRef product = arithmetic.binary(Op::Mul, dot.dtype(), row, factors(1, g));
    sums = arithmetic.binary(Op::Add, dot.dtype(), sums, product);
  }
  return sums;
}

}  // namespace

LLVMValueRef emit_dot_add(const LlvmModule& module, const ArithmeticEmitter& arithmetic,
                          const Expr& dot, std::span<const LLVMValueRef> operands) {
  const Instruction* instruction = instruction_for(dot, module.target());
  return instruction != nullptr ? emit_instruction(module, arithmetic, *instruction, operands)
                                : emit_portable(module, arithmetic, dot, operands);
}

}  // namespace ingot::cpu
