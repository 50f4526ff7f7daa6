#include "codegen/cpu/llvm/narrow_instructions.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>

namespace ingot::cpu {
namespace {

struct Packing {
  const char* feature;
  /// Of float32.
  int lanes;
  const char* round;
  const char* to_words;
  const char* to_bytes;
};

constexpr auto kPackings = std::to_array<Packing>({
    {"avx512bw", 16, "llvm.x86.avx512.mask.cvtps2dq.512", "llvm.x86.avx512.packssdw.512",
     "llvm.x86.avx512.packuswb.512"},
    {"avx2", 8, "llvm.x86.avx.cvt.ps2dq.256", "llvm.x86.avx2.packssdw", "llvm.x86.avx2.packuswb"},
    {"sse2", 4, "llvm.x86.sse2.cvtps2dq", "llvm.x86.sse2.packssdw.128",
     "llvm.x86.sse2.packuswb.128"},
});

// NaN, and all that is too low, become the lowest integer. What is too high would too, so it is
// limited first.
LLVMValueRef round_to_integers(const LlvmModule& module, const Packing& packing,
                               LLVMValueRef value) {
  LLVMValueRef limit = module.constant(Scalar::of_float(DType::Float32, UINT8_MAX), packing.lanes);
  LLVMValueRef is_high = LLVMBuildFCmp(module.builder(), LLVMRealOLT, limit, value, "");
  std::vector<LLVMValueRef> arguments = {
      LLVMBuildSelect(module.builder(), is_high, limit, value, "")};
  if (packing.lanes == 16) {
    constexpr int kCurrentRounding = 4;
    arguments.insert(arguments.end(),
                     {module.integer(DType::Int32, 0, 16), module.integer(DType::Int16, -1),
                      module.integer(DType::Int32, kCurrentRounding)});
  }
  return module.call_intrinsic(packing.round, {}, arguments);
}

LLVMValueRef as_type(const LlvmModule& module, LLVMValueRef value, DType type, int lanes) {
  return LLVMBuildBitCast(module.builder(), value, module.memory_type(type, lanes), "");
}

LLVMValueRef constant_vector(const LlvmModule& module, DType type, std::span<const int> numbers) {
  std::vector<LLVMValueRef> elements;
  for (const int number : numbers) elements.push_back(module.integer(type, number));
  return module.vector_of(elements);
}

}  // namespace

LLVMValueRef emit_packed_bytes(const LlvmModule& module, LLVMValueRef value, int zero_point) {
  const int lanes = lanes_of(value);
  const auto* packing = std::ranges::find_if(kPackings, [&](const Packing& known) {
    return module.target().has_feature(known.feature) && known.lanes <= lanes;
  });
  if (packing == kPackings.end() || !std::has_single_bit<unsigned>(lanes) ||
      lanes > 4 * packing->lanes) {
    return nullptr;
  }
  const int count = lanes / packing->lanes;
  std::vector<LLVMValueRef> integers;
  for (int i = 0; i < count; ++i) {
    integers.push_back(round_to_integers(module, *packing,
                                         module.slice(value, i * packing->lanes, packing->lanes)));
  }
  const auto words = [&](int first) {
    LLVMValueRef packed = module.call_intrinsic(
        packing->to_words, {}, {integers[first % count], integers[(first + 1) % count]});
    if (zero_point == 0) return packed;
    return module.call_intrinsic(
        "llvm.sadd.sat", {LLVMTypeOf(packed)},
        {packed, module.integer(DType::Int16, zero_point, lanes_of(packed))});
  };
  LLVMValueRef low = words(0);
  LLVMValueRef bytes =
      module.call_intrinsic(packing->to_bytes, {}, {low, count > 2 ? words(2) : low});
  // Each 128 bits were packed on their own, and hold four bytes from each vector.
  const int quarters = packing->lanes / 4;
  std::vector<int> order(lanes / 4);
  for (int i = 0; i < lanes / 4; ++i) order[i] = i % quarters * 4 + i / quarters;
  LLVMValueRef fours = as_type(module, bytes, DType::Int32, packing->lanes);
  return as_type(module, module.shuffle(fours, fours, order), DType::UInt8, lanes);
}

LLVMValueRef emit_bfloat16_instruction(const LlvmModule& module, LLVMValueRef value) {
  const Target& target = module.target();
  const int lanes = lanes_of(value);
  if (target.precision != Precision::BFloat16 || LLVMIsConstant(value)) return nullptr;
  if (target.has_feature("avx512bf16") && lanes == 32) {
    LLVMValueRef low = module.slice(value, 0, 16);
    return as_type(module,
                   module.call_intrinsic("llvm.x86.avx512bf16.cvtne2ps2bf16.512", {},
                                         {module.slice(value, 16, 16), low}),
                   DType::UInt16, lanes);
  }
  if (target.has_feature("avx512bf16") && (lanes == 16 || lanes == 8)) {
    const char* name = lanes == 16 ? "llvm.x86.avx512bf16.cvtneps2bf16.512"
                                   : "llvm.x86.avx512bf16.cvtneps2bf16.256";
    return as_type(module, module.call_intrinsic(name, {}, {value}), DType::UInt16, lanes);
  }
  if (!target.has_feature("bf16") || (lanes != 4 && lanes != 8)) return nullptr;
  LLVMValueRef halves =
      module.call_intrinsic("llvm.aarch64.neon.bfcvtn", {}, {module.slice(value, 0, 4)});
  if (lanes == 8) {
    halves =
        module.call_intrinsic("llvm.aarch64.neon.bfcvtn2", {}, {halves, module.slice(value, 4, 4)});
  }
  return module.slice(as_type(module, halves, DType::UInt16, 8), 0, lanes);
}

LLVMValueRef emit_lookup(const LlvmModule& module, DType type, LLVMValueRef index,
                         const std::vector<int>& table) {
  LLVMBuilderRef builder = module.builder();
  const int lanes = lanes_of(index);
  const auto per_register = static_cast<int>(64 / size_of(type));
  // One instruction picks from two registers.
  const auto pick = [&](const char* intrinsic, int first) {
    const auto part = [&](int number) {
      return constant_vector(module, type,
                             std::span(table).subspan(first + number * per_register, per_register));
    };
    LLVMValueRef entries = module.call_intrinsic(
        intrinsic, {}, {part(0), module.slice(index, 0, per_register), part(1)});
    return module.slice(entries, 0, lanes);
  };
  const bool fits = lanes > 1 && lanes <= per_register;
  if (fits && size_of(type) == 4 && table.size() == 32 && module.target().has_feature("avx512f")) {
    return pick("llvm.x86.avx512.vpermi2var.d.512", 0);
  }
  if (fits && size_of(type) == 1 && table.size() == 256 &&
      module.target().has_feature("avx512vbmi")) {
    LLVMValueRef is_high =
        LLVMBuildICmp(builder, LLVMIntSLT, index, LLVMConstNull(LLVMTypeOf(index)), "");
    LLVMValueRef low = pick("llvm.x86.avx512.vpermi2var.qi.512", 0);
    return LLVMBuildSelect(builder, is_high, pick("llvm.x86.avx512.vpermi2var.qi.512", 128), low,
                           "");
  }
  LLVMValueRef memory = module.constant_in_memory(constant_vector(module, type, table));
  std::vector<LLVMValueRef> entries;
  for (int i = 0; i < lanes; ++i) {
    LLVMValueRef wide =
        LLVMBuildZExt(builder, module.lane(index, i), module.register_type(DType::Int64), "");
    LLVMValueRef position =
        LLVMBuildAnd(builder, wide, module.integer(DType::Int64, std::ssize(table) - 1), "");
    LLVMValueRef address =
        LLVMBuildGEP2(builder, module.memory_type(type), memory, &position, 1, "");
    entries.push_back(LLVMBuildLoad2(builder, module.memory_type(type), address, ""));
  }
  return module.vector_of(entries);
}

}  // namespace ingot::cpu
