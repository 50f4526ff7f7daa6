// ArithmeticEmitter's conversions between memory and registers: bool and the half types.

#include "codegen/cpu/llvm/arithmetic_emitter.h"
#include "codegen/cpu/llvm/narrow_instructions.h"

namespace ingot::cpu {
namespace {

// Unsigned 32-bit arithmetic on the bits of floats.
class Bits {
 public:
  Bits(const ArithmeticEmitter& emitter, const LlvmModule& module, int lanes)
      : emitter_(emitter), module_(module), lanes_(lanes) {}

  LLVMValueRef number(int64_t value) const { return module_.integer(DType::UInt32, value, lanes_); }
  LLVMValueRef operator()(Op op, LLVMValueRef a, LLVMValueRef b) const {
    return emitter_.binary(op, DType::UInt32, a, b);
  }
  LLVMValueRef operator()(Op op, LLVMValueRef a, int64_t b) const {
    return (*this)(op, a, number(b));
  }
  LLVMValueRef select(LLVMValueRef condition, LLVMValueRef a, LLVMValueRef b) const {
    return LLVMBuildSelect(module_.builder(), condition, a, b, "");
  }
  LLVMValueRef of(LLVMValueRef value) const { return reinterpret(DType::UInt32, value); }
  LLVMValueRef as_float(LLVMValueRef bits) const { return reinterpret(DType::Float32, bits); }
  /// A float operation between the floats that have these bits.
  LLVMValueRef on_floats(Op op, LLVMValueRef a, int64_t b) const {
    return of(emitter_.binary(op, DType::Float32, as_float(a), as_float(number(b))));
  }
  LLVMValueRef widen(LLVMValueRef half) const {
    return emitter_.cast(DType::UInt32, DType::UInt16, half);
  }
  LLVMValueRef narrow(LLVMValueRef bits) const {
    return emitter_.cast(DType::UInt16, DType::UInt32, bits);
  }
  /// Shifts right, rounding to nearest and ties to even.
  LLVMValueRef round_off(LLVMValueRef bits, int count) const {
    const Bits& op = *this;
    LLVMValueRef is_odd = op(Op::And, op(Op::Shr, bits, count), 1);
    return op(Op::Shr, op(Op::Add, op(Op::Add, bits, is_odd), (1 << (count - 1)) - 1), count);
  }

 private:
  LLVMValueRef reinterpret(DType type, LLVMValueRef value) const {
    return LLVMBuildBitCast(module_.builder(), value, module_.register_type(type, lanes_), "");
  }

  const ArithmeticEmitter& emitter_;
  const LlvmModule& module_;
  int lanes_;
};

constexpr int64_t kInfinityBits = 0x7F800000;
constexpr int64_t kMagnitudeBits = 0x7FFFFFFF;
// The difference between the exponent biases of float32 and float16, in place.
constexpr int64_t kBiasGap = int64_t{127 - 15} << 23;
// 2^-14, the least normal float16.
constexpr int64_t kLeastNormal = kBiasGap + (1 << 23);

LLVMTypeRef half_type(const LlvmModule& module, int lanes) {
  LLVMTypeRef half = LLVMHalfTypeInContext(module.context());
  return lanes == 1 ? half : LLVMVectorType(half, lanes);
}

}  // namespace

LLVMValueRef ArithmeticEmitter::widen_float16(LLVMValueRef bits) const {
  const int lanes = lanes_of(bits);
  if (module_.target().converts_float16()) {
    return LLVMBuildFPExt(builder_, LLVMBuildBitCast(builder_, bits, half_type(module_, lanes), ""),
                          module_.register_type(DType::Float32, lanes), "");
  }
  const Bits op(*this, module_, lanes);
  LLVMValueRef wide = op.widen(bits);
  LLVMValueRef magnitude = op(Op::Shl, op(Op::And, wide, 0x7FFF), 13);
  LLVMValueRef normal = op(Op::Add, magnitude, kBiasGap);
  LLVMValueRef special = op(Op::Or, magnitude, kInfinityBits);
  LLVMValueRef denormal = op.on_floats(Op::Sub, op(Op::Add, magnitude, kLeastNormal), kLeastNormal);
  LLVMValueRef result = op.select(op(Op::Lt, magnitude, 0x7C00 << 13), normal, special);
  result = op.select(op(Op::Lt, magnitude, 0x0400 << 13), denormal, result);
  return op.as_float(op(Op::Or, result, op(Op::Shl, op(Op::And, wide, 0x8000), 16)));
}

LLVMValueRef ArithmeticEmitter::narrow_to_float16(LLVMValueRef value) const {
  const int lanes = lanes_of(value);
  if (module_.target().converts_float16()) {
    return LLVMBuildBitCast(builder_,
                            LLVMBuildFPTrunc(builder_, value, half_type(module_, lanes), ""),
                            module_.memory_type(DType::Float16, lanes), "");
  }
  const Bits op(*this, module_, lanes);
  LLVMValueRef magnitude = op(Op::And, op.of(value), kMagnitudeBits);
  // Adding 0.5 leaves just the ten bits that a denormal float16 has, rounded.
  constexpr int64_t kHalf = 0x3F000000;
  LLVMValueRef denormal = op(Op::Sub, op.on_floats(Op::Add, magnitude, kHalf), kHalf);
  LLVMValueRef normal = op(Op::Min, op.round_off(op(Op::Sub, magnitude, kBiasGap), 13), 0x7C00);
  LLVMValueRef result = op.select(op(Op::Lt, magnitude, kLeastNormal), denormal, normal);
  result = op.select(op(Op::Le, magnitude, kInfinityBits), result, op.number(0x7E00));
  return op.narrow(op(Op::Or, result, op(Op::And, op(Op::Shr, op.of(value), 16), 0x8000)));
}

LLVMValueRef ArithmeticEmitter::narrow_to_bfloat16(LLVMValueRef value) const {
  if (has_bits(value)) return bfloat16_bits_.at(value);
  if (LLVMValueRef bits = emit_bfloat16_instruction(module_, value)) return bits;
  const Bits op(*this, module_, lanes_of(value));
  LLVMValueRef is_number = op(Op::Le, op(Op::And, op.of(value), kMagnitudeBits), kInfinityBits);
  return op.narrow(op.select(is_number, op.round_off(op.of(value), 16), op.number(0x7FC0)));
}

LLVMValueRef ArithmeticEmitter::with_one_nan(LLVMValueRef bits) const {
  const auto number = [&](int64_t value) {
    return module_.integer(DType::UInt16, value >> 16, lanes_of(bits));
  };
  LLVMValueRef magnitude = binary(Op::And, DType::UInt16, bits, number(kMagnitudeBits));
  LLVMValueRef is_nan = binary(Op::Lt, DType::Int16, number(kInfinityBits), magnitude);
  return LLVMBuildSelect(builder_, is_nan, number(-1), bits, "");
}

LLVMValueRef ArithmeticEmitter::from_memory(DType type, LLVMValueRef stored) const {
  const Bits op(*this, module_, lanes_of(stored));
  switch (type) {
    case DType::Bool: return cast(DType::Bool, DType::UInt8, stored);
    case DType::Float16: return widen_float16(stored);
    case DType::BFloat16: {
      LLVMValueRef value = op.as_float(op(Op::Shl, op.widen(stored), 16));
      bfloat16_bits_[value] = stored;
      return value;
    }
    default: return stored;
  }
}

LLVMValueRef ArithmeticEmitter::to_memory(DType type, LLVMValueRef value) const {
  switch (type) {
    case DType::Bool: return cast(DType::UInt8, DType::Bool, value);
    case DType::Float16: return narrow_to_float16(value);
    case DType::BFloat16: return narrow_to_bfloat16(value);
    default: return value;
  }
}

}  // namespace ingot::cpu
