#include "codegen/cpu/llvm/expression_emitter.h"

#include <array>
#include <cmath>
#include <cstddef>

#include "codegen/cpu/llvm/dot_products.h"
#include "codegen/cpu/llvm/narrow_instructions.h"
#include "codegen/loop/vector_math.h"
#include "graph/ir/traverse.h"
#include "ingot/kernel_abi.h"
#include "support/error.h"

namespace ingot::cpu {
namespace {

// Lane `lane` of an index that is arithmetic on scalars and the lane's number.
std::optional<Expr> lane_of(const Expr& index, int lane, Substitution& done) {
  if (index.op() == Op::Broadcast) return index.operand(0);
  if (index.op() == Op::Iota) return Expr(lane);
  if (!is_binary(index.op()) || index.dtype() != DType::Int64) return std::nullopt;
  if (const auto found = done.find(index); found != done.end()) return found->second;
  const auto a = lane_of(index.operand(0), lane, done);
  const auto b = a ? lane_of(index.operand(1), lane, done) : std::nullopt;
  if (!a || !b) return std::nullopt;
  return done[index] = binary(index.op(), *a, *b);
}

/// uint8(round(value) + zero_point), in vectors.
struct ByteRounding {
  Expr value;
  int zero_point = 0;
};

std::optional<ByteRounding> match_byte_rounding(const Expr& cast) {
  Expr rounded = cast.operand(0);
  if (cast.dtype() != DType::UInt8 || rounded.dtype() != DType::Float32) return std::nullopt;
  double zero_point = 0;
  if (rounded.op() == Op::Add && rounded.operand(1).op() == Op::Broadcast &&
      rounded.operand(1).operand(0).op() == Op::Const) {
    zero_point = rounded.operand(1).operand(0).constant().as_float();
    rounded = Expr(rounded.operand(0));
  }
  const bool is_byte =
      zero_point == std::round(zero_point) && zero_point >= 0 && zero_point <= UINT8_MAX;
  if (rounded.op() != Op::Round || !is_byte) return std::nullopt;
  return ByteRounding{rounded.operand(0), static_cast<int>(zero_point)};
}

}  // namespace

ExpressionEmitter::ExpressionEmitter(const LlvmModule& module, LLVMValueRef kernel_context)
    : module_(module),
      builder_(module.builder()),
      kernel_context_(kernel_context),
      arithmetic_(module, kernel_context) {}

void ExpressionEmitter::bind_buffer(const Value& buffer, LLVMValueRef address, Access access) {
  buffers_[buffer] = {address, access};
}

void ExpressionEmitter::bind_value(const Expr& variable, LLVMValueRef value) {
  values_[variable] = value;
}

void ExpressionEmitter::bind_slot(const Expr& variable, LLVMValueRef slot) {
  slots_[variable] = slot;
}

LLVMValueRef ExpressionEmitter::evaluate(const Expr& expr) {
  computed_.clear();
  return emit(expand_math(expr));
}

LLVMValueRef ExpressionEmitter::emit(const Expr& expr) {
  if (const auto found = computed_.find(expr); found != computed_.end()) return found->second;
  LLVMValueRef value = emit_operation(expr);
  computed_.emplace(expr, value);
  return value;
}

LLVMValueRef ExpressionEmitter::emit_operation(const Expr& expr) {
  const DType type = expr.dtype();
  LLVMTypeRef llvm_type = module_.register_type(type, expr.lanes());
  switch (expr.op()) {
    case Op::Const: return module_.constant(expr.constant());
    case Op::Size:
    case Op::Var:
      return values_.contains(expr) ? values_.at(expr)
                                    : LLVMBuildLoad2(builder_, llvm_type, slots_.at(expr), "");
    case Op::Load: return emit_load(expr);
    case Op::Guard: return emit_guard(expr);
    case Op::CheckedIndex: return emit_checked_index(expr);
    case Op::Cast: return emit_cast(expr);
    default:
      if (is_binary(expr.op())) return emit_binary(expr);
  }

  std::vector<LLVMValueRef> operands;
  for (const Expr& operand : expr.operands()) operands.push_back(emit(operand));
  std::vector<LLVMValueRef> lanes;
  switch (expr.op()) {
    case Op::Lookup: return emit_lookup(module_, type, operands[0], expr.pattern());
    case Op::Bitcast:
      return arithmetic_.from_memory(
          type,
          LLVMBuildBitCast(builder_, arithmetic_.to_memory(expr.operand(0).dtype(), operands[0]),
                           module_.memory_type(type, expr.lanes()), ""));
    case Op::Select: return LLVMBuildSelect(builder_, operands[0], operands[1], operands[2], "");
    case Op::MulAdd:
      // LLVM folds the intrinsic with one rounding, even for a target that takes two.
      if (module_.target().architecture == Target::Architecture::X86_64 &&
          !module_.target().has_feature("fma")) {
        return LLVMBuildFAdd(builder_, LLVMBuildFMul(builder_, operands[0], operands[1], ""),
                             operands[2], "");
      }
      return module_.call_intrinsic("llvm.fmuladd", {llvm_type}, operands);
    case Op::DotAdd: return emit_dot_add(module_, arithmetic_, expr, operands);
    case Op::Broadcast: return module_.splat(operands[0], expr.lanes());
    case Op::Horizontal: return arithmetic_.horizontal(expr.combiner(), type, operands[0]);
    case Op::Iota:
      for (int i = 0; i < expr.lanes(); ++i) lanes.push_back(module_.integer(type, i));
      return module_.vector_of(lanes);
    case Op::Shuffle:
      if (type == DType::BFloat16 && arithmetic_.has_bits(operands[0]) &&
          arithmetic_.has_bits(operands[1])) {
        for (LLVMValueRef& operand : operands) operand = arithmetic_.to_memory(type, operand);
        return arithmetic_.from_memory(type,
                                       module_.shuffle(operands[0], operands[1], expr.pattern()));
      }
      return module_.shuffle(operands[0], operands[1], expr.pattern());
    default:
      INGOT_CHECK(is_unary(expr.op()));
      return arithmetic_.unary(expr.op(), type, operands[0]);
  }
}

LLVMValueRef ExpressionEmitter::emit_cast(const Expr& expr) {
  const Expr& operand = expr.operand(0);
  if (const auto rounding = match_byte_rounding(expr)) {
    if (LLVMValueRef bytes =
            emit_packed_bytes(module_, emit(rounding->value), rounding->zero_point))
      return bytes;
  }
  return arithmetic_.cast(expr.dtype(), operand.dtype(), emit(operand));
}

LLVMValueRef ExpressionEmitter::emit_binary(const Expr& expr) {
  const Expr& a = expr.operand(0);
  const Expr& b = expr.operand(1);
  LLVMValueRef left = emit(a);
  LLVMValueRef right = emit(b);
  const bool is_division = expr.op() == Op::FloorDiv || expr.op() == Op::FloorMod;
  const bool is_unsigned = is_division && a.range().low >= 0 && b.range().low >= 0;
  // A division by a size is much faster in 32 bits on older processors.
  if (is_unsigned && b.op() != Op::Const &&
      std::max(a.range().high, b.range().high) <= UINT32_MAX) {
    LLVMTypeRef narrow = module_.register_type(DType::UInt32, expr.lanes());
    LLVMValueRef result =
        arithmetic_.binary(expr.op(), DType::UInt32, LLVMBuildTrunc(builder_, left, narrow, ""),
                           LLVMBuildTrunc(builder_, right, narrow, ""));
    return LLVMBuildZExt(builder_, result, LLVMTypeOf(left), "");
  }
  return arithmetic_.binary(expr.op(), is_unsigned ? DType::UInt64 : a.dtype(), left, right);
}

LLVMValueRef ExpressionEmitter::emit_if(LLVMValueRef condition,
                                        const std::function<LLVMValueRef()>& if_true,
                                        const std::function<LLVMValueRef()>& if_false) {
  std::array blocks = {module_.new_block("guarded"), module_.new_block("otherwise")};
  LLVMBasicBlockRef join = module_.new_block("join");
  LLVMBuildCondBr(builder_, condition, blocks[0], blocks[1]);
  std::array<LLVMValueRef, 2> values{};
  const auto before = computed_;
  for (size_t side = 0; side < 2; ++side) {
    module_.continue_in(blocks[side]);
    values[side] = side == 0 ? if_true() : if_false();
    blocks[side] = module_.current_block();
    LLVMBuildBr(builder_, join);
    computed_ = before;
  }
  module_.continue_in(join);
  LLVMValueRef result = LLVMBuildPhi(builder_, LLVMTypeOf(values[0]), "");
  LLVMAddIncoming(result, values.data(), blocks.data(), 2);
  return result;
}

LLVMValueRef ExpressionEmitter::emit_guard(const Expr& expr) {
  const Expr& condition = expr.operand(0);
  if (condition.lanes() == 1 || condition.op() == Op::Broadcast) {
    // A choice between bfloat16s is made on their bits, which a copy then needs no rounding for.
    const DType carried = expr.dtype() == DType::BFloat16 ? expr.dtype() : DType::Float32;
    const auto side = [&](size_t position) {
      return arithmetic_.to_memory(carried, emit(expr.operand(position)));
    };
    return arithmetic_.from_memory(
        carried, emit_if(
                     emit(condition.lanes() == 1 ? condition : condition.operand(0)),
                     [&] { return side(1); }, [&] { return side(2); }));
  }
  LLVMValueRef chosen = emit(condition);
  const auto emit_side = [&](const Expr& side, LLVMValueRef lanes) {
    if (find_all(side, Op::Load).empty() && find_all(side, Op::CheckedIndex).empty()) {
      return emit(side);
    }
    LLVMValueRef outer = mask_;
    mask_ = outer != nullptr ? LLVMBuildAnd(builder_, outer, lanes, "") : lanes;
    // A scalar load inside is safe only if some lane asks for it.
    LLVMValueRef value = emit_if(
        module_.call_intrinsic("llvm.vector.reduce.or", {LLVMTypeOf(mask_)}, {mask_}),
        [&] { return emit(side); },
        [&] { return LLVMConstNull(module_.register_type(side.dtype(), side.lanes())); });
    mask_ = outer;
    return value;
  };
  LLVMValueRef if_true = emit_side(expr.operand(1), chosen);
  LLVMValueRef if_false = emit_side(expr.operand(2), LLVMBuildNot(builder_, chosen, ""));
  return LLVMBuildSelect(builder_, chosen, if_true, if_false, "");
}

LLVMValueRef ExpressionEmitter::emit_checked_index(const Expr& expr) {
  LLVMValueRef index = emit(expr.operand(0));
  LLVMValueRef is_bad =
      LLVMBuildICmp(builder_, LLVMIntUGE, index, emit(maximum(expr.operand(1), 0)), "");
  LLVMValueRef fails = is_bad;
  if (expr.lanes() > 1) {
    if (mask_ != nullptr) fails = LLVMBuildAnd(builder_, fails, mask_, "");
    fails = module_.call_intrinsic("llvm.vector.reduce.or", {LLVMTypeOf(fails)}, {fails});
  }
  LLVMBasicBlockRef report = module_.new_block("fault");
  LLVMBasicBlockRef next = module_.new_block("checked");
  LLVMBuildCondBr(builder_, fails, report, next);
  module_.continue_in(report);
  LLVMValueRef store =
      LLVMBuildStore(builder_, module_.integer(DType::Int32, INGOT_FAULT_INDEX_OUT_OF_RANGE),
                     module_.byte_offset(kernel_context_, offsetof(IngotKernelContext, fault)));
  LLVMSetAlignment(store, 4);
  LLVMSetOrdering(store, LLVMAtomicOrderingMonotonic);
  LLVMBuildBr(builder_, next);
  module_.continue_in(next);
  return LLVMBuildSelect(builder_, is_bad, LLVMConstNull(LLVMTypeOf(index)), index, "");
}

LLVMValueRef ExpressionEmitter::address_of(const Value& buffer, const Expr& index) {
  // A sum's constant comes last. As an offset of its own it folds into the instruction.
  const bool has_constant = index.op() == Op::Add && index.operand(1).op() == Op::Const;
  LLVMValueRef base =
      has_constant ? address_of(buffer, index.operand(0)) : buffers_.at(buffer).address;
  LLVMValueRef offset = emit(has_constant ? index.operand(1) : index);
  return LLVMBuildGEP2(builder_, module_.memory_type(buffer.dtype()), base, &offset, 1, "");
}

std::vector<LLVMValueRef> ExpressionEmitter::lane_addresses(const Value& buffer,
                                                            const Expr& index) {
  std::vector<LLVMValueRef> addresses;
  for (int i = 0; i < index.lanes(); ++i) {
    Substitution done;
    const Expr scalar = lane_of(index, i, done).value_or(shuffle(index, index, {i}));
    addresses.push_back(address_of(buffer, scalar));
  }
  return addresses;
}

LLVMValueRef ExpressionEmitter::load_adjacent(const Value& buffer, LLVMValueRef address,
                                              int lanes) {
  LLVMValueRef load =
      LLVMBuildLoad2(builder_, module_.memory_type(buffer.dtype(), lanes), address, "");
  LLVMSetAlignment(load, size_of(buffer.dtype()));
  if (buffers_.at(buffer).access == Access::Read) module_.mark_invariant(load);
  return load;
}

LLVMValueRef ExpressionEmitter::emit_load(const Expr& load) {
  const Value& buffer = load.source();
  const Expr& index = load.operand(0);
  LLVMValueRef stored = nullptr;
  if (mask_ != nullptr && load.lanes() > 1) {
    LLVMTypeRef type = module_.memory_type(load.dtype(), load.lanes());
    LLVMValueRef address = address_of(buffer, index);
    stored = module_.call_intrinsic(index.lanes() == 1 ? "llvm.masked.load" : "llvm.masked.gather",
                                    {type, LLVMTypeOf(address)},
                                    {address, module_.integer(DType::Int32, size_of(load.dtype())),
                                     mask_, LLVMConstNull(type)});
  } else if (index.lanes() == 1) {
    stored = load_adjacent(buffer, address_of(buffer, index), load.lanes());
  } else {
    std::vector<LLVMValueRef> elements = lane_addresses(buffer, index);
    for (LLVMValueRef& element : elements) element = load_adjacent(buffer, element, 1);
    stored = module_.vector_of(elements);
  }
  return arithmetic_.from_memory(load.dtype(), stored);
}

void ExpressionEmitter::store(const Value& buffer, const Expr& index, const Expr& value) {
  LLVMValueRef result = evaluate(value);
  const bool unifies = buffers_.at(buffer).access == Access::WriteOneNan && is_float(value.dtype());
  const bool is_bfloat16 = value.dtype() == DType::BFloat16;
  if (unifies && !is_bfloat16) result = arithmetic_.with_nans_of(result, result);
  LLVMValueRef stored = arithmetic_.to_memory(value.dtype(), result);
  if (unifies && is_bfloat16) stored = arithmetic_.with_one_nan(stored);
  const auto write = [&](LLVMValueRef what, LLVMValueRef address) {
    LLVMSetAlignment(LLVMBuildStore(builder_, what, address), size_of(value.dtype()));
  };
  if (index.lanes() == 1) {
    write(stored, address_of(buffer, expand_math(index)));
    return;
  }
  const std::vector<LLVMValueRef> addresses = lane_addresses(buffer, expand_math(index));
  for (int i = 0; i < index.lanes(); ++i) write(module_.lane(stored, i), addresses[i]);
}

LLVMValueRef ExpressionEmitter::evaluate_address(const Value& buffer, const Expr& index) {
  computed_.clear();
  return address_of(buffer, index);
}

void ExpressionEmitter::prefetch(const Value& buffer, const Expr& index) {
  const auto number = [&](int value) { return module_.integer(DType::Int32, value); };
  // For reading, into the second level, as data.
  module_.call_intrinsic("llvm.prefetch", {module_.pointer_type()},
                         {evaluate_address(buffer, index), number(0), number(2), number(1)});
}

}  // namespace ingot::cpu
