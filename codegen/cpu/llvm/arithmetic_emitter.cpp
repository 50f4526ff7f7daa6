#include "codegen/cpu/llvm/arithmetic_emitter.h"

#include <array>
#include <cmath>
#include <cstddef>

#include "ingot/kernel_abi.h"
#include "support/error.h"

namespace ingot::cpu {
namespace {

IngotMathFunction math_function_of(Op op) {
  switch (op) {
    case Op::Exp: return INGOT_MATH_EXP;
    case Op::Log: return INGOT_MATH_LOG;
    case Op::Tanh: return INGOT_MATH_TANH;
    case Op::Erf: return INGOT_MATH_ERF;
    case Op::Log1p: return INGOT_MATH_LOG1P;
    case Op::Expm1: return INGOT_MATH_EXPM1;
    case Op::Sin: return INGOT_MATH_SIN;
    case Op::Cos: return INGOT_MATH_COS;
    case Op::Tan: return INGOT_MATH_TAN;
    case Op::Asin: return INGOT_MATH_ASIN;
    case Op::Acos: return INGOT_MATH_ACOS;
    case Op::Atan: return INGOT_MATH_ATAN;
    case Op::Sinh: return INGOT_MATH_SINH;
    case Op::Cosh: return INGOT_MATH_COSH;
    case Op::Asinh: return INGOT_MATH_ASINH;
    case Op::Acosh: return INGOT_MATH_ACOSH;
    case Op::Atanh: return INGOT_MATH_ATANH;
    case Op::Pow: return INGOT_MATH_POW;
    case Op::Rem: return INGOT_MATH_FMOD;
    default: bug("the math table has no {}", to_string(op));
  }
}

// Whether `value` is a constant and none of its lanes is NaN.
bool is_known_number(const LlvmModule& module, LLVMValueRef value) {
  if (!LLVMIsConstant(value)) return false;
  for (int i = 0; i < lanes_of(value); ++i) {
    LLVMValueRef element = module.lane(value, i);
    LLVMBool loses_precision = 0;
    if (LLVMIsAConstantFP(element) == nullptr ||
        std::isnan(LLVMConstRealGetDouble(element, &loses_precision))) {
      return false;
    }
  }
  return true;
}

}  // namespace

LLVMValueRef ArithmeticEmitter::intrinsic(const char* name,
                                          std::vector<LLVMValueRef> arguments) const {
  LLVMTypeRef type = LLVMTypeOf(arguments[0]);
  return module_.call_intrinsic(name, {type}, std::move(arguments));
}

LLVMValueRef ArithmeticEmitter::call_math(Op op, LLVMValueRef a, LLVMValueRef b) const {
  LLVMValueRef table = module_.load_pointer(kernel_context_, offsetof(IngotKernelContext, math));
  LLVMValueRef function = module_.load_pointer(table, int64_t{8} * math_function_of(op));
  LLVMTypeRef wide = module_.register_type(DType::Float64);
  std::array parameters = {wide, wide};
  LLVMTypeRef signature = LLVMFunctionType(wide, parameters.data(), 2, 0);
  std::vector<LLVMValueRef> results;
  for (int i = 0; i < lanes_of(a); ++i) {
    LLVMValueRef x = module_.lane(a, i);
    std::array arguments = {LLVMBuildFPCast(builder_, x, wide, ""),
                            LLVMBuildFPCast(builder_, module_.lane(b, i), wide, "")};
    LLVMValueRef result = LLVMBuildCall2(builder_, signature, function, arguments.data(), 2, "");
    results.push_back(LLVMBuildFPCast(builder_, result, LLVMTypeOf(x), ""));
  }
  return module_.vector_of(results);
}

LLVMValueRef ArithmeticEmitter::round(Op op, DType type, LLVMValueRef a) const {
  const Target& target = module_.target();
  if (target.architecture != Target::Architecture::X86_64 || target.has_feature("sse4.1")) {
    return intrinsic(op == Op::Floor  ? "llvm.floor"
                     : op == Op::Ceil ? "llvm.ceil"
                                      : "llvm.roundeven",
                     {a});
  }
  // Without an instruction: from this magnitude on every float is whole, so adding it rounds.
  const auto number = [&](double value) {
    return module_.constant(Scalar::of_float(accumulator_type(type), value), lanes_of(a));
  };
  LLVMValueRef large = number(type == DType::Float64 ? 0x1p52 : 0x1p23);
  LLVMValueRef magnitude = intrinsic("llvm.fabs", {a});
  LLVMValueRef whole = intrinsic(
      "llvm.copysign", {on_floats(Op::Sub, on_floats(Op::Add, magnitude, large), large), a});
  if (op != Op::Round) {
    LLVMValueRef overshot =
        op == Op::Floor ? on_floats(Op::Lt, a, whole) : on_floats(Op::Lt, whole, a);
    LLVMValueRef stepped = on_floats(Op::Add, whole, number(op == Op::Floor ? -1 : 1));
    whole =
        intrinsic("llvm.copysign", {LLVMBuildSelect(builder_, overshot, stepped, whole, ""), a});
  }
  return LLVMBuildSelect(builder_, on_floats(Op::Lt, magnitude, large), whole, a, "");
}

LLVMValueRef ArithmeticEmitter::unary(Op op, DType type, LLVMValueRef a) const {
  switch (op) {
    case Op::Neg: return (is_float(type) ? LLVMBuildFNeg : LLVMBuildNeg)(builder_, a, "");
    case Op::Abs:
      if (is_float(type)) return intrinsic("llvm.fabs", {a});
      return is_signed_integer(type) ? intrinsic("llvm.abs", {a, module_.integer(DType::Bool, 0)})
                                     : a;
    case Op::Not: return LLVMBuildNot(builder_, a, "");
    case Op::Floor:
    case Op::Ceil:
    case Op::Round: return round(op, type, a);
    case Op::Sqrt: return intrinsic("llvm.sqrt", {a});
    default: return call_math(op, a, a);
  }
}

LLVMValueRef ArithmeticEmitter::float_extreme(Op op, LLVMValueRef a, LLVMValueRef b) const {
  if (module_.target().architecture == Target::Architecture::AArch64) {
    return intrinsic(op == Op::Min ? "llvm.minimum" : "llvm.maximum", {a, b});
  }
  // x86's own instruction gives its second operand if either is NaN. That is all it takes when
  // the first cannot be one, as in a ReLU.
  if (is_known_number(module_, b)) std::swap(a, b);
  LLVMValueRef first_wins =
      LLVMBuildFCmp(builder_, op == Op::Min ? LLVMRealOLT : LLVMRealOGT, a, b, "");
  LLVMValueRef result = LLVMBuildSelect(builder_, first_wins, a, b, "");
  return is_known_number(module_, a) ? result : with_nans_of(a, result);
}

// All bits set is a NaN too, and cheaper than a blend.
LLVMValueRef ArithmeticEmitter::with_nans_of(LLVMValueRef source, LLVMValueRef value) const {
  const bool is_double =
      LLVMTypeOf(module_.lane(value, 0)) == module_.register_type(DType::Float64);
  LLVMTypeRef bits =
      module_.register_type(is_double ? DType::Int64 : DType::Int32, lanes_of(value));
  LLVMValueRef is_nan =
      LLVMBuildSExt(builder_, LLVMBuildFCmp(builder_, LLVMRealUNO, source, source, ""), bits, "");
  return LLVMBuildBitCast(
      builder_, LLVMBuildOr(builder_, LLVMBuildBitCast(builder_, value, bits, ""), is_nan, ""),
      LLVMTypeOf(value), "");
}

LLVMValueRef ArithmeticEmitter::on_floats(Op op, LLVMValueRef a, LLVMValueRef b) const {
  switch (op) {
    case Op::Add: return LLVMBuildFAdd(builder_, a, b, "");
    case Op::Sub: return LLVMBuildFSub(builder_, a, b, "");
    case Op::Mul: return LLVMBuildFMul(builder_, a, b, "");
    case Op::Div: return LLVMBuildFDiv(builder_, a, b, "");
    case Op::Min:
    case Op::Max: return float_extreme(op, a, b);
    case Op::Eq: return LLVMBuildFCmp(builder_, LLVMRealOEQ, a, b, "");
    case Op::Ne: return LLVMBuildFCmp(builder_, LLVMRealUNE, a, b, "");
    case Op::Lt: return LLVMBuildFCmp(builder_, LLVMRealOLT, a, b, "");
    case Op::Le: return LLVMBuildFCmp(builder_, LLVMRealOLE, a, b, "");
    default: return call_math(op, a, b);
  }
}

LLVMValueRef ArithmeticEmitter::divide(Op op, DType type, LLVMValueRef a, LLVMValueRef b) const {
  const auto number = [&](int64_t value) { return module_.integer(type, value, lanes_of(a)); };
  const auto apply = [&](Op other, LLVMValueRef x, LLVMValueRef y) {
    return on_integers(other, type, x, y);
  };
  const auto select = [&](LLVMValueRef condition, LLVMValueRef x, LLVMValueRef y) {
    return LLVMBuildSelect(builder_, condition, x, y, "");
  };
  const bool wants_quotient = op == Op::Div || op == Op::FloorDiv;
  // The processor traps on 0, and on the lowest number by -1. Both divide by 1 instead.
  LLVMValueRef by_zero = apply(Op::Eq, b, number(0));
  LLVMValueRef divisor = select(by_zero, number(1), b);
  a = select(by_zero, number(0), a);
  const auto truncated_quotient = [&] {
    if (lanes_of(a) == 1 || size_of(type) == 8 || LLVMIsConstant(divisor))
      return (is_signed_integer(type) ? LLVMBuildSDiv : LLVMBuildUDiv)(builder_, a, divisor, "");
    // Vectors of integers have no division, and float64's is exact enough for 32 bits.
    LLVMValueRef ratio =
        on_floats(Op::Div, cast(DType::Float64, type, a), cast(DType::Float64, type, divisor));
    return (is_signed_integer(type) ? LLVMBuildFPToSI : LLVMBuildFPToUI)(builder_, ratio,
                                                                         LLVMTypeOf(a), "");
  };
  if (!is_signed_integer(type)) {
    return wants_quotient ? truncated_quotient()
                          : apply(Op::Sub, a, apply(Op::Mul, truncated_quotient(), divisor));
  }
  LLVMValueRef by_minus_one = apply(Op::Eq, b, number(-1));
  divisor = select(by_minus_one, number(1), divisor);
  a = select(by_minus_one, LLVMBuildNeg(builder_, a, ""), a);
  LLVMValueRef quotient = truncated_quotient();
  LLVMValueRef remainder = apply(Op::Sub, a, apply(Op::Mul, quotient, divisor));
  if (op == Op::Div || op == Op::Rem) return wants_quotient ? quotient : remainder;
  LLVMValueRef was_rounded_up = apply(Op::And, apply(Op::Ne, remainder, number(0)),
                                      apply(Op::Lt, apply(Op::Xor, remainder, divisor), number(0)));
  return wants_quotient ? select(was_rounded_up, apply(Op::Sub, quotient, number(1)), quotient)
                        : select(was_rounded_up, apply(Op::Add, remainder, divisor), remainder);
}

LLVMValueRef ArithmeticEmitter::shift(Op op, DType type, LLVMValueRef a, LLVMValueRef count) const {
  LLVMValueRef most = module_.integer(type, 8 * size_of(type) - 1, lanes_of(a));
  LLVMValueRef fits = LLVMBuildICmp(builder_, LLVMIntULE, count, most, "");
  count = LLVMBuildSelect(builder_, fits, count, most, "");
  if (op == Op::Shr && is_signed_integer(type)) return LLVMBuildAShr(builder_, a, count, "");
  return LLVMBuildSelect(builder_, fits,
                         (op == Op::Shl ? LLVMBuildShl : LLVMBuildLShr)(builder_, a, count, ""),
                         LLVMConstNull(LLVMTypeOf(a)), "");
}

LLVMValueRef ArithmeticEmitter::on_integers(Op op, DType type, LLVMValueRef a,
                                            LLVMValueRef b) const {
  const bool is_signed = is_signed_integer(type);
  switch (op) {
    case Op::Add: return LLVMBuildAdd(builder_, a, b, "");
    case Op::Sub: return LLVMBuildSub(builder_, a, b, "");
    case Op::Mul: return LLVMBuildMul(builder_, a, b, "");
    case Op::Min: return intrinsic(is_signed ? "llvm.smin" : "llvm.umin", {a, b});
    case Op::Max: return intrinsic(is_signed ? "llvm.smax" : "llvm.umax", {a, b});
    case Op::And: return LLVMBuildAnd(builder_, a, b, "");
    case Op::Or: return LLVMBuildOr(builder_, a, b, "");
    case Op::Xor: return LLVMBuildXor(builder_, a, b, "");
    case Op::Shl:
    case Op::Shr: return shift(op, type, a, b);
    case Op::Eq: return LLVMBuildICmp(builder_, LLVMIntEQ, a, b, "");
    case Op::Ne: return LLVMBuildICmp(builder_, LLVMIntNE, a, b, "");
    case Op::Lt: return LLVMBuildICmp(builder_, is_signed ? LLVMIntSLT : LLVMIntULT, a, b, "");
    case Op::Le: return LLVMBuildICmp(builder_, is_signed ? LLVMIntSLE : LLVMIntULE, a, b, "");
    default: return divide(op, type, a, b);
  }
}

LLVMValueRef ArithmeticEmitter::binary(Op op, DType type, LLVMValueRef a, LLVMValueRef b) const {
  return is_float(type) ? on_floats(op, a, b) : on_integers(op, type, a, b);
}

// LLVM takes a saturating conversion apart into lanes on x86.
LLVMValueRef ArithmeticEmitter::float_to_narrow_integer(DType to, LLVMValueRef value) const {
  const int lanes = lanes_of(value);
  const int64_t range = int64_t{1} << (8 * size_of(to));
  const int64_t lowest = is_signed_integer(to) ? -range / 2 : 0;
  const auto real = [&](int64_t number) {
    return module_.constant(Scalar::of_float(DType::Float32, static_cast<double>(number)), lanes);
  };
  if (lowest != 0) {
    value = LLVMBuildSelect(builder_, on_floats(Op::Eq, value, value), value, real(0), "");
  }
  LLVMValueRef low = real(lowest);
  LLVMValueRef high = real(lowest + range - 1);
  value = LLVMBuildSelect(builder_, on_floats(Op::Lt, low, value), value, low, "");
  value = LLVMBuildSelect(builder_, on_floats(Op::Lt, value, high), value, high, "");
  // Clamped once more, the integers are narrowed by the instructions that pack.
  const DType wide = DType::Int32;
  LLVMValueRef whole = LLVMBuildFPToSI(builder_, value, module_.register_type(wide, lanes), "");
  whole = on_integers(Op::Max, wide, whole, module_.integer(wide, lowest, lanes));
  whole = on_integers(Op::Min, wide, whole, module_.integer(wide, lowest + range - 1, lanes));
  return cast(to, wide, whole);
}

// On x86, LLVM takes its own saturating conversion apart into lanes.
LLVMValueRef ArithmeticEmitter::float_to_wide_integer(DType to, LLVMValueRef value) const {
  const int lanes = lanes_of(value);
  const int64_t highest = Scalar::highest(to).as_integer();
  const double limit = std::ldexp(1, static_cast<int>(8 * size_of(to) - 1));
  const auto where = [&](LLVMRealPredicate predicate, double bound, int64_t result,
                         LLVMValueRef otherwise) {
    std::vector<LLVMValueRef> bounds(lanes,
                                     LLVMConstReal(LLVMGetElementType(LLVMTypeOf(value)), bound));
    LLVMValueRef vector = LLVMConstVector(bounds.data(), lanes);
    return LLVMBuildSelect(builder_, LLVMBuildFCmp(builder_, predicate, value, vector, ""),
                           module_.integer(to, result, lanes), otherwise, "");
  };
  LLVMValueRef whole = LLVMBuildFPToSI(builder_, value, module_.register_type(to, lanes), "");
  whole = where(LLVMRealOLE, -limit, -highest - 1, where(LLVMRealOGE, limit, highest, whole));
  return where(LLVMRealUNO, 0, 0, whole);
}

LLVMValueRef ArithmeticEmitter::cast(DType to, DType from, LLVMValueRef value) const {
  if (to == DType::Bool) return binary(Op::Ne, from, value, LLVMConstNull(LLVMTypeOf(value)));
  LLVMTypeRef type = module_.register_type(to, lanes_of(value));
  if (!is_float(to)) {
    if (!is_float(from))
      return LLVMBuildIntCast2(builder_, value, type, is_signed_integer(from), "");
    if (size_of(to) <= 2 && from != DType::Float64 &&
        module_.target().architecture == Target::Architecture::X86_64) {
      return float_to_narrow_integer(to, value);
    }
    if (is_signed_integer(to) && lanes_of(value) > 1 &&
        module_.target().architecture == Target::Architecture::X86_64) {
      return float_to_wide_integer(to, value);
    }
    return module_.call_intrinsic(is_signed_integer(to) ? "llvm.fptosi.sat" : "llvm.fptoui.sat",
                                  {type, LLVMTypeOf(value)}, {value});
  }
  const auto convert = is_float(from)            ? LLVMBuildFPCast
                       : is_signed_integer(from) ? LLVMBuildSIToFP
                                                 : LLVMBuildUIToFP;
  LLVMValueRef result = convert(builder_, value, type, "");
  return is_half(to) ? from_memory(to, to_memory(to, result)) : result;
}

LLVMValueRef ArithmeticEmitter::horizontal(Op combiner, DType type, LLVMValueRef vector) const {
  while (lanes_of(vector) % 2 == 0 && lanes_of(vector) > 2) {
    const int count = lanes_of(vector) / 2;
    LLVMValueRef lower = module_.slice(vector, 0, count);
    vector = binary(combiner, type, lower, module_.slice(vector, count, count));
  }
  LLVMValueRef result = module_.lane(vector, 0);
  for (int i = 1; i < lanes_of(vector); ++i) {
    result = binary(combiner, type, result, module_.lane(vector, i));
  }
  return result;
}

}  // namespace ingot::cpu
