#include "graph/interpreter/evaluator.h"

#include <algorithm>

#include "support/error.h"

namespace ingot {
namespace {

bool counts(Column mask, size_t point) { return mask.empty() || mask[point] != 0; }

/// Float reductions run in double, so that the reference does not depend on their order.
DType total_type(const Expr& reduction) {
  return is_float(reduction.dtype()) ? DType::Float64 : reduction.dtype();
}

}  // namespace

Evaluator::Evaluator(const ValueStore& store, const std::vector<Expr>& variables,
                     const std::vector<Expr>& roots, size_t width)
    : store_(store), width_(width), scratch_(new_column()) {
  Scope scope{nullptr, &steps_, {}, {}};
  for (const Expr& variable : variables) {
    variables_.push_back(scope.known[variable] = new_column());
  }
  for (const Expr& root : roots) results_.push_back(flatten(root, scope));
}

Column Evaluator::new_column(int64_t fill) { return storage_.emplace_back(width_, fill); }

Column Evaluator::add_step(Kind kind, const Expr& expr, std::vector<Column> operands,
                           const Scope& scope) {
  scope.steps->push_back({kind, expr, new_column(), std::move(operands), scope.mask, {}});
  return scope.steps->back().result;
}

Column Evaluator::flatten(const Expr& expr, Scope& scope) {
  for (const Scope* level = &scope; level != nullptr; level = level->outer) {
    const auto found = level->known.find(expr);
    if (found != level->known.end()) return found->second;
  }
  const Column column = flatten_operation(expr, scope);
  return scope.known[expr] = column;
}

Column Evaluator::flatten_operation(const Expr& expr, Scope& scope) {
  if (expr.lanes() != 1 || is_only_in_loops(expr.op()))
    bug("a graph holds {}", to_string(expr.op()));
  switch (expr.op()) {
    case Op::Const: return new_column(expr.constant().bits());
    case Op::Var: bug("the variable '{}' is used outside its loop", expr.name());
    case Op::Guard: return flatten_guard(expr, scope);
    case Op::Reduce: {
      const Column total = add_step(Kind::Reset, expr, {}, scope);
      flatten_reduction(expr, 0, total, scope);
      return add_step(Kind::Round, expr, {total}, scope);
    }
    default: {
      std::vector<Column> operands;
      for (const Expr& operand : expr.operands()) operands.push_back(flatten(operand, scope));
      return add_step(Kind::Operation, expr, std::move(operands), scope);
    }
  }
}

Column Evaluator::flatten_guard(const Expr& guard, Scope& scope) {
  const Column condition = flatten(guard.operand(0), scope);
  const auto side = [&](const Expr& value, int64_t wanted) {
    const Column mask = add_step(Kind::Narrow, guard, {condition, new_column(wanted)}, scope);
    Scope inner{&scope, scope.steps, mask, {}};
    return flatten(value, inner);
  };
  const Column chosen = side(guard.operand(1), 1);
  const Column other = side(guard.operand(2), 0);
  return add_step(Kind::Operation, guard, {condition, chosen, other}, scope);
}

void Evaluator::flatten_reduction(const Expr& reduction, size_t axis, Column total, Scope& scope) {
  const std::vector<Axis> axes = reduction_axes(reduction);
  if (axis == axes.size()) {
    const Column term = flatten(reduction.operand(0), scope);
    scope.steps->push_back({Kind::Accumulate, reduction, total, {term}, scope.mask, {}});
    return;
  }
  const Column extent = flatten(axes[axis].extent, scope);
  const Column inner_mask = axes[axis].is_static() ? Column() : new_column();
  Step loop{Kind::Repeat, reduction, new_column(), {extent, inner_mask}, scope.mask, {}};
  Scope inner{&scope, &loop.body, inner_mask.empty() ? scope.mask : inner_mask, {}};
  inner.known[axes[axis].variable] = loop.result;
  flatten_reduction(reduction, axis + 1, total, inner);
  scope.steps->push_back(std::move(loop));
}

void Evaluator::run(size_t count) {
  INGOT_CHECK(count <= width_);
  count_ = count;
  execute(steps_);
}

void Evaluator::execute(const std::vector<Step>& steps) {
  for (const Step& step : steps) {
    const Column result = step.result.first(count_);
    const Expr& expr = step.expr;
    switch (step.kind) {
      case Kind::Operation: operate(step); break;
      case Kind::Repeat: repeat(step); break;
      case Kind::Accumulate: accumulate(step); break;
      case Kind::Narrow:
        for (size_t i = 0; i < count_; ++i) {
          result[i] = counts(step.mask, i) && step.operands[0][i] == step.operands[1][i];
        }
        break;
      case Kind::Reset:
        std::fill_n(result.begin(), count_, identity_of(expr.combiner(), total_type(expr)).bits());
        break;
      case Kind::Round:
        apply_unary(Op::Cast, total_type(expr), expr.dtype(), step.operands[0], result);
        break;
    }
  }
}

void Evaluator::operate(const Step& step) {
  const Column result = step.result.first(count_);
  const std::vector<Column>& operands = step.operands;
  const Op op = step.expr.op();
  if (op == Op::Load) {
    load(step);
  } else if (op == Op::CheckedIndex) {
    check_index(step);
  } else if (op == Op::Select || op == Op::Guard) {
    for (size_t i = 0; i < count_; ++i) result[i] = operands[operands[0][i] != 0 ? 1 : 2][i];
  } else if (is_binary(op)) {
    apply_binary(op, step.expr.operand(0).dtype(), operands[0], operands[1].first(count_), result);
  } else {
    apply_unary(op, step.expr.operand(0).dtype(), step.expr.dtype(), operands[0], result);
  }
}

void Evaluator::load(const Step& step) {
  const Tensor& tensor = store_[step.expr.source()];
  INGOT_CHECK(step.operands.size() == tensor.extents().size());
  const Column positions = scratch_.first(count_);
  std::fill(positions.begin(), positions.end(), 0);
  for (size_t dim = 0; dim < step.operands.size(); ++dim) {
    const int64_t extent = tensor.extents()[dim];
    const Column indices = step.operands[dim];
    for (size_t i = 0; i < positions.size(); ++i) {
      const bool inside = indices[i] >= 0 && indices[i] < extent;
      if (!inside && counts(step.mask, i)) {
        bug("'{}' ({}) is read at index {} of dimension {}", step.expr.source().name(),
            to_string(tensor.extents()), indices[i], dim);
      }
      positions[i] = positions[i] * extent + (inside ? indices[i] : 0);
    }
  }
  if (tensor.count() > 0) gather(tensor, positions, step.result.first(count_));
}

void Evaluator::check_index(const Step& step) const {
  for (size_t i = 0; i < count_; ++i) {
    const int64_t index = step.operands[0][i];
    const int64_t extent = step.operands[1][i];
    if (counts(step.mask, i) && (index < 0 || index >= extent)) {
      refuse("index {} is out of range for a dimension of size {}; check the inputs", index,
             extent);
    }
    step.result[i] = index;
  }
}

void Evaluator::repeat(const Step& step) {
  const Column extents = step.operands[0];
  const Column inner_mask = step.operands[1];
  int64_t longest = 0;
  for (size_t i = 0; i < count_; ++i) {
    if (counts(step.mask, i)) longest = std::max(longest, extents[i]);
  }
  for (int64_t position = 0; position < longest; ++position) {
    std::fill_n(step.result.begin(), count_, position);
    for (size_t i = 0; i < std::min(count_, inner_mask.size()); ++i) {
      inner_mask[i] = counts(step.mask, i) && position < extents[i];
    }
    execute(step.body);
  }
}

void Evaluator::accumulate(const Step& step) {
  const Column combined = (step.mask.empty() ? step.result : scratch_).first(count_);
  apply_binary(step.expr.combiner(), total_type(step.expr), step.result,
               step.operands[0].first(count_), combined);
  if (step.mask.empty()) return;
  for (size_t i = 0; i < count_; ++i) {
    if (step.mask[i] != 0) step.result[i] = combined[i];
  }
}

}  // namespace ingot
