#include "graph/precision/quantized_forms.h"

#include <algorithm>
#include <cmath>

#include "graph/analysis/patterns.h"
#include "graph/interpreter/strided.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

bool is_parameter(const Expr& expr) {
  return expr.op() == Op::Const || without_cast(expr).op() == Op::Load;
}

bool is_always_readable(const Expr& parameter) {
  return !parameter.has_value() || std::ranges::all_of(find_all(parameter, Op::Load), is_in_range);
}

bool holds(DType byte_type, double number) {
  return number == std::round(number) && number >= lowest_byte(byte_type) &&
         number <= lowest_byte(byte_type) + UINT8_MAX;
}

std::optional<Dequantized> less_zero_point(Dequantized inner, const Expr& subtrahend) {
  const DType type = inner.bytes.dtype();
  const bool is_of_type = subtrahend.op() == Op::Cast && is_parameter(subtrahend) &&
                          subtrahend.operand(0).dtype() == type &&
                          inner.zero_point.as_integer() == 0;
  inner.zero_point = inner.zero_point + subtrahend;
  const auto constant = inner.zero_point.as_integer();
  if (constant ? !holds(type, static_cast<double>(*constant)) : !is_of_type) return std::nullopt;
  return inner;
}

std::optional<Dequantized> guarded(Dequantized inner, const Expr& condition, const Expr& other) {
  // The parameters leave the guard, which is safe unless it pads the very axis that they run along.
  if (!is_always_readable(inner.zero_point) || !is_always_readable(inner.scale))
    return std::nullopt;
  Expr fill = cast(inner.bytes.dtype(), inner.zero_point);
  if (other != literal(other.dtype(), 0)) {
    const auto alike = match_dequantized(other);
    if (!alike || !alike->has_parameters_of(inner)) return std::nullopt;
    fill = alike->bytes;
  }
  inner.bytes = guard(condition, inner.bytes, fill);
  return inner;
}

}  // namespace

std::optional<Quantized> match_quantized(const Expr& expr) {
  if (expr.op() != Op::Cast || !is_byte(expr.dtype())) return std::nullopt;
  Expr rounded = expr.operand(0);
  if (rounded.dtype() != DType::Float32) return std::nullopt;
  double zero_point = 0;
  if (rounded.op() == Op::Add && rounded.operand(1).op() == Op::Const) {
    zero_point = rounded.operand(1).constant().as_float();
    rounded = Expr(rounded.operand(0));
  }
  if (rounded.op() != Op::Round || !holds(expr.dtype(), zero_point)) return std::nullopt;
  const Expr& steps = rounded.operand(0);
  const bool divides = steps.op() == Op::Div;
  return Quantized{.value = divides ? steps.operand(0) : steps,
                   .scale = divides ? steps.operand(1) : literal(DType::Float32, 1),
                   .type = expr.dtype(),
                   .zero_point = static_cast<int>(zero_point)};
}

Expr Dequantized::to_expr() const {
  return scale.has_value() ? dequantized(bytes, scale, zero_point)
                           : cast(DType::Int32, bytes) - zero_point;
}

bool Dequantized::is_uniform() const {
  return zero_point.newest_variable() == 0 && (!scale.has_value() || scale.newest_variable() == 0);
}

bool Dequantized::has_parameters_of(const Dequantized& other) const {
  return bytes.dtype() == other.bytes.dtype() && zero_point == other.zero_point &&
         scale == other.scale;
}

std::optional<Dequantized> match_dequantized(const Expr& expr) {
  const Op op = expr.op();
  const bool is_real = expr.dtype() == DType::Float32;
  if ((!is_real && expr.dtype() != DType::Int32) || op == Op::Load || expr.operands().empty()) {
    return std::nullopt;
  }
  if (op == Op::Cast && !is_real && is_byte(expr.operand(0).dtype())) {
    return Dequantized{expr.operand(0), integer_literal(DType::Int32, 0), {}};
  }
  auto inner = match_dequantized(expr.operand(op == Op::Guard ? 1 : 0));
  if (!inner) return std::nullopt;
  const Expr one = literal(DType::Float32, 1);
  if (op == Op::Sub && !is_real) return less_zero_point(*inner, expr.operand(1));
  if (op == Op::Guard) return guarded(*inner, expr.operand(0), expr.operand(2));
  if (op == Op::Cast && is_real) {
    inner->scale = one;
  } else if (op == Op::Mul && inner->scale == one && is_parameter(expr.operand(1))) {
    inner->scale = expr.operand(1);
  } else if (op == Op::Reduce && expr.combiner() == Op::Max && inner->is_uniform() && is_real &&
             inner->scale.op() == Op::Const && inner->scale.constant().as_float() > 0) {
    inner->bytes = reduce(Op::Max, reduction_axes(expr), inner->bytes);
  } else {
    return std::nullopt;
  }
  return inner;
}

}  // namespace ingot
