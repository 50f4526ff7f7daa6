#include "codegen/cpu/templates/narrow/epilogue.h"

#include <cmath>

#include "codegen/cpu/templates/narrow/segments.h"
#include "graph/analysis/patterns.h"
#include "graph/precision/quantized_forms.h"

namespace ingot::cpu {
namespace {

constexpr DType kFloat = DType::Float32;
constexpr int kByteValues = 256;

// How far an activation may be off: in steps of a byte, and absolutely before bfloat16.
constexpr double kStepTolerance = 0.05;
constexpr double kBFloat16Tolerance = 1. / 1024;
// What a channel's factor from the quantiser, at most 32, is taken to be. The worst is then still
// off by only half a step.
constexpr double kUsualFactor = 3.2;

Expr real(double value) { return literal(kFloat, value); }
bool is_constant(const Expr& expr) { return expr.op() == Op::Const; }
double number_of(const Expr& constant) { return constant.constant().as_float(); }

// Replaces a byte that follows from an earlier byte alone by a table.
Expr as_table(const Expr& byte) {
  if (!match_quantized(byte)) return byte;
  for (const Expr& source : find_all(byte.operand(0), Op::Cast)) {
    if (!match_quantized(source) || size_of(source.dtype()) != size_of(byte.dtype())) continue;
    std::vector<int> table;
    for (int bits = 0; bits < kByteValues; ++bits) {
      const auto entry =
          substitute(byte, {{source, integer_literal(source.dtype(), bits)}}).as_integer();
      if (!entry) break;
      table.push_back(static_cast<int>(*entry));
    }
    if (table.size() == kByteValues) return bitcast(byte.dtype(), lookup(source, table));
  }
  return byte;
}

// `value` without the limits that rounding it as `form` does would saturate anyway.
Expr without_idle_limits(const Expr& value, const Quantized& form) {
  const bool is_limit = value.op() == Op::Min || value.op() == Op::Max;
  if (!is_limit || !is_constant(value.operand(1))) return value;
  const Expr inner = without_idle_limits(value.operand(0), form);
  Quantized limit = form;
  limit.value = value.operand(1);
  const int end = lowest_byte(form.type) + (value.op() == Op::Min ? UINT8_MAX : 0);
  return limit.to_expr().as_integer() == end ? inner : binary(value.op(), inner, value.operand(1));
}

// `value` times `factor`, positive if it is a constant, which is moved into the scales and biases.
// Those products are the same for all rows of a tile. None if that saves no multiplication.
Expr with_factor_inside(const Expr& value, const Expr& factor) {
  const auto is_parameter = [](const Expr& e) { return is_constant(e) || e.op() == Op::Load; };
  if (is_parameter(value)) return value * factor;
  if (value.op() == Op::Mul && is_parameter(value.operand(1))) {
    return value.operand(0) * (value.operand(1) * factor);
  }
  const bool is_limit = value.op() == Op::Min || value.op() == Op::Max;
  if (value.op() != Op::Add && !(is_limit && is_constant(factor))) return {};
  const Expr a = with_factor_inside(value.operand(0), factor);
  const Expr b = with_factor_inside(value.operand(1), factor);
  return a.has_value() && b.has_value() ? binary(value.op(), a, b) : Expr();
}

// Adds a zero point for each channel before the rounding, where it costs the least.
Expr with_one_zero_point(const Expr& byte) {
  if (byte.op() != Op::Cast || !is_byte(byte.dtype()) || match_quantized(byte)) return byte;
  const Expr& sum = byte.operand(0);
  if (sum.op() != Op::Add || sum.dtype() != kFloat || sum.operand(0).op() != Op::Round ||
      !is_byte(without_cast(sum.operand(1)).dtype())) {
    return byte;
  }
  Expr steps = sum.operand(0).operand(0);
  if (steps.op() == Op::Div && steps.operand(1).op() == Op::Load) {
    steps = steps.operand(0) * (real(1) / steps.operand(1));
  }
  return cast(byte.dtype(), unary(Op::Round, steps + sum.operand(1)));
}

Expr without_division(const Expr& byte) {
  auto form = match_quantized(byte);
  if (!form) return with_one_zero_point(byte);
  const Expr reciprocal = real(1) / form->scale;
  if (is_constant(reciprocal)) {
    if (!std::isnormal(static_cast<float>(number_of(reciprocal))) || number_of(reciprocal) < 0)
      return byte;
    form->value = without_idle_limits(form->value, *form);
  } else if (form->scale.op() != Op::Load) {
    return byte;
  }
  const Expr steps = with_factor_inside(form->value, reciprocal);
  form->value = steps.has_value() ? steps : form->value * reciprocal;
  form->scale = real(1);
  return form->to_expr();
}

Expr with_fast_activations(const Expr& part, const Target& target) {
  if (part.op() == Op::Round && part.dtype() == kFloat) {
    const double factor = target.precision == Precision::Int8 ? kUsualFactor : HUGE_VAL;
    return unary(Op::Round, with_segments(part.operand(0), {kStepTolerance, factor}));
  }
  if (part.op() != Op::Cast || part.dtype() != DType::BFloat16) return part;
  return cast(DType::BFloat16, with_segments(part.operand(0), {kBFloat16Tolerance, 1,
                                                               /*scales_with_function=*/true}));
}

// A byte that is only made to be read again stays a float.
Expr without_round_trip(const Expr& part) {
  const bool is_real = part.op() == Op::Cast && part.dtype() == kFloat;
  const auto read = is_real ? match_dequantized(part) : std::nullopt;
  const auto made = read ? match_quantized(read->bytes) : std::nullopt;
  if (!made) return part;
  const Expr low = real(lowest_byte(made->type) - made->zero_point);
  const Expr steps = clamp(unary(Op::Round, made->value / made->scale), low, low + real(UINT8_MAX));
  return steps - (cast(kFloat, read->zero_point) - real(made->zero_point));
}

Expr fused(const Expr& part) {
  if (part.op() != Op::Add || part.dtype() != kFloat) return part;
  for (const size_t side : {0, 1}) {
    const Expr& term = part.operand(side);
    // A scaled bias is worked out once for many rows.
    if (term.op() != Op::Mul || term.operand(0).op() == Op::Load) continue;
    return mul_add(term.operand(0), term.operand(1), part.operand(1 - side));
  }
  return part;
}

}  // namespace

Epilogue make_epilogue(const TemplateContext& context, const TiledReduction& reduction,
                       const Value& destination) {
  const Target& target = context.target;
  const bool is_quantized = is_integer(reduction.data.dtype());
  const bool is_bfloat16 =
      target.precision == Precision::BFloat16 && destination.dtype() == DType::BFloat16;
  return Epilogue(context.builder, reduction, destination).rewritten([&](Expr value) {
    if (!is_quantized && !is_bfloat16) return value;
    const Expr tabulated = rewrite(value, as_table);
    if (target.plans_for("avx512vbmi")) value = tabulated;
    // In a chain of roundings, a step's error in one would grow in the next.
    const bool has_chain = value != tabulated;
    value = rewrite(value, without_division);
    if (target.plans_for("avx512f") && !has_chain) {
      value = rewrite(value, [&](const Expr& part) { return with_fast_activations(part, target); });
    }
    return rewrite(rewrite(value, without_round_trip), fused);
  });
}

}  // namespace ingot::cpu
