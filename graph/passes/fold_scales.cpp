#include <algorithm>
#include <cmath>

#include "graph/analysis/patterns.h"
#include "graph/analysis/uses.h"
#include "graph/interpreter/recipes.h"
#include "graph/ir/traverse.h"
#include "graph/passes/passes.h"

namespace ingot {
namespace {

// How many of float32's bits the steps as written may lose to a shift that a later one cancels.
constexpr int kMostCancelledBits = 8;
// The data may be far smaller than its weights suggest, so a sum counts for at most this. Any shift
// that passes on its account is at most 8, and rounds by no more than 5e-7.
constexpr double kLargestAssumedSum = 1.0 / 32;

// `expr` equals reduction * scale + shift.
struct Affine {
  Expr expr;
  Expr scale;
  Expr shift;
  // The largest magnitude that the shift had after any step, at the present scale.
  Expr largest_shift;
};

Expr magnitude(const Expr& x) { return unary(Op::Abs, x); }

// Whether `expr` is known at compile time for each element of `weight`, whatever the depth.
bool is_channel_constant(const Expr& expr, const Expr& weight) {
  bool known = true;
  for_each_subexpression(expr, [&](const Expr& part) {
    const Indices& index = weight.operands();
    if (part.op() == Op::Load) known = known && part.source().is_constant();
    if (part.op() == Op::Var) known = known && std::count(index.begin(), index.end(), part) == 1;
    if (part.op() == Op::Reduce || part.op() == Op::CheckedIndex || part.has_symbols())
      known = false;
  });
  return known;
}

// Takes in the only operation that uses `inner`, if that keeps it affine.
std::optional<Affine> widen(const Affine& inner, const Expr& body, const Expr& weight) {
  std::vector<Expr> users;
  for_each_subexpression(body, [&](const Expr& part) {
    for (const Expr& operand : part.operands()) {
      if (operand == inner.expr) users.push_back(part);
    }
  });
  if (users.size() != 1 || !is_binary(users[0].op())) return std::nullopt;
  const Expr& user = users[0];
  const bool is_left = user.operand(0) == inner.expr;
  const Expr& other = user.operand(is_left ? 1 : 0);
  if (!is_channel_constant(other, weight)) return std::nullopt;
  const Op op = user.op();
  if (op == Op::Add || (op == Op::Sub && is_left)) {
    const Expr shift = binary(op, inner.shift, other);
    return Affine{user, inner.scale, shift, maximum(inner.largest_shift, magnitude(shift))};
  }
  if (op == Op::Mul || (op == Op::Div && is_left)) {
    return Affine{user, binary(op, inner.scale, other), binary(op, inner.shift, other),
                  binary(op, inner.largest_shift, magnitude(other))};
  }
  return std::nullopt;
}

bool is_finite(const Value& constant) {
  const Tensor table = evaluate_constant(constant);
  return std::all_of(table.data<float>(), table.data<float>() + table.count(),
                     [](float x) { return std::isfinite(x); });
}

// A load of a new constant that holds `expr` for each value of `variables`.
Expr tabulate(const std::string& name, const Expr& expr, const Indices& variables) {
  Compute recipe{{}, expr};
  for (const Expr& variable : variables) {
    recipe.axes.emplace_back(variable.op() == Op::Var ? variable : index_variable("unit", 1),
                             variable.range().high + 1);
  }
  return derived_constant(name, std::move(recipe))(variables);
}

// The same for a small table, whose data is stored.
Expr tabulate_now(const std::string& name, const Expr& expr) {
  Expr load = tabulate(name, expr, find_all(expr, Op::Var));
  if (load.op() != Op::Load) return load;
  return Value(name, evaluate_constant(load.source()))(load.operands());
}

bool is_finite(const Expr& table) {
  return table.op() == Op::Load ? is_finite(table.source())
                                : std::isfinite(table.constant().as_float());
}

// Whether `condition`, which reads only constants, holds for each value of `variables`.
bool always_holds(const Expr& condition, const Indices& variables) {
  const Expr table = tabulate("condition", condition, variables);
  if (table.op() != Op::Load) return table == boolean(true);
  return std::ranges::count(evaluate_constant(table.source()).to_integers(), 0) == 0;
}

// Whether in some channel a shift dwarfs the result, and is then taken away again. That rounds the
// sum to the last bit of the shift, which is how models round to a grid, and one merged shift would
// not. The result's size is that of its shift, and of its sum for data within [-1, 1].
bool cancels_a_shift(const Affine& affine, const Expr& weight, const std::vector<Axis>& depth) {
  Indices channels = find_all(weight, Op::Var);
  for (const Axis& axis : depth) std::erase(channels, axis.variable);
  const auto is_within = [&](const Expr& size) {
    return always_holds(le(affine.largest_shift, size * (1 << kMostCancelledBits)), channels);
  };
  // The first test spares most layers a pass over their weights.
  const Expr reach = minimum(reduce(Op::Add, depth, magnitude(weight)) * magnitude(affine.scale),
                             literal(DType::Float32, kLargestAssumedSum));
  return !is_within(magnitude(affine.shift)) && !is_within(magnitude(affine.shift) + reach);
}

void fold_scale(Compute& compute, const std::string& name, const Uses& uses) {
  const auto contraction = match_contraction(compute);
  if (!contraction) return;
  const Expr reduction = reduction_of(compute);
  const Expr& term = reduction.operand(0);
  const auto is_weight = [&](const Expr& factor) {
    return factor.op() == Op::Load && factor.source() == contraction->weight.source();
  };
  const size_t side = is_weight(term.operand(1)) ? 1 : 0;
  const Expr& weight = term.operand(side);
  const Indices& index = weight.operands();
  const auto is_plain = [&](const Expr& i) {
    return i == Expr(0) || (i.op() == Op::Var && std::count(index.begin(), index.end(), i) == 1);
  };
  if (!is_weight(weight) || !weight.source().is_constant() || weight.dtype() != DType::Float32 ||
      !std::all_of(index.begin(), index.end(), is_plain)) {
    return;
  }

  // Each reader would get a scaled copy of its own.
  if (uses.readers(weight.source()).size() > 1) return;
  const Expr zero = literal(DType::Float32, 0);
  Affine affine{reduction, literal(DType::Float32, 1), zero, zero};
  Affine before_shifts = affine;
  bool has_shift = false;
  while (const auto wider = widen(affine, compute.body, weight)) {
    affine = *wider;
    has_shift = has_shift || affine.expr.op() == Op::Add || affine.expr.op() == Op::Sub;
    if (!has_shift) before_shifts = affine;
  }
  if (affine.scale.op() != Op::Const &&
      cancels_a_shift(affine, weight, reduction_axes(reduction))) {
    affine = before_shifts;
  }
  // One factor for all costs a multiplication in the epilogue, and leaves shared weights shared.
  if (affine.scale.op() == Op::Const) return;
  const Expr scale = tabulate_now(name + ".scale", affine.scale);
  const Expr scaled = tabulate(name + ".weight", weight * scale, index);
  const Expr shift = tabulate_now(name + ".bias", affine.shift);
  if (!is_finite(scaled) || !is_finite(shift)) return;
  const Expr sum = reduce(Op::Add, reduction_axes(reduction), term.operand(1 - side) * scaled);
  compute.body = substitute(compute.body, {{affine.expr, sum + shift}});
}

}  // namespace

void fold_scales_into_weights(Block& block) {
  const Uses uses(block);
  for (Node& node : block.nodes) {
    if (auto* compute = std::get_if<Compute>(&node.primitive)) {
      fold_scale(*compute, node.output().name(), uses);
    }
  }
}

}  // namespace ingot
