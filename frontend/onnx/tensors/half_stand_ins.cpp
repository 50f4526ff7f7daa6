#include "frontend/onnx/tensors/half_stand_ins.h"

#include "graph/ir/traverse.h"

namespace ingot {

Value HalfStandIns::add(DType half, const Value& wide) {
  return wide_.emplace(Value(wide.name(), half, wide.shape()), wide).first->first;
}

const Value& HalfStandIns::resolve(const Value& value) const {
  const auto found = wide_.find(value);
  return found != wide_.end() ? found->second : value;
}

bool HalfStandIns::needs_widening(const Expr& expr) const {
  bool found = false;
  for_each_subexpression(expr, [&](const Expr& part) {
    if (!is_half(part.dtype())) return;
    found = found || part.op() == Op::Cast || (part.op() == Op::Load && contains(part.source()));
  });
  return found;
}

Expr HalfStandIns::widened(const Expr& expr) const {
  // Not by rewrite(), which would fold the cast of a constant before it could be taken out.
  Substitution wide;
  for_each_subexpression(expr, [&](const Expr& part) {
    std::vector<Expr> operands;
    for (const Expr& operand : part.operands()) operands.push_back(wide.at(operand));
    const DType type = accumulator_type(part.dtype());
    Expr result = part;
    if (part.op() == Op::Cast) {
      result = operands[0];
    } else if (part.op() == Op::Load) {
      result = resolve(part.source())(std::move(operands));
    } else if (operands != part.operands()) {
      result = with_operands(part, std::move(operands));
    }
    wide.emplace(part, cast(type, result));
  });
  return wide.at(expr);
}

}  // namespace ingot
