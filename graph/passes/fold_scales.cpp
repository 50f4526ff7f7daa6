#include <algorithm>
#include <cmath>

#include "graph/analysis/patterns.h"
#include "graph/analysis/uses.h"
#include "graph/interpreter/recipes.h"
#include "graph/ir/traverse.h"
#include "graph/passes/passes.h"

namespace ingot {
namespace {

// `expr` equals reduction * scale + shift.
struct Affine {
  Expr expr;
  Expr scale;
  Expr shift;
};

// Whether `expr` is known at compile time for each element of `weight`, whatever the depth.
bool is_channel_constant(const Expr& expr, const Expr& weight) {
  bool known = true;
  for_each_subexpression(expr, [&](const Expr& part) {
    const Indices& index = weight.operands();
    if (part.op() == Op::Load) known = known && part.source().is_constant();
    if (part.op() == Op::Var) known = known && std::count(index.begin(), index.end(), part) == 1;
    if (part.op() == Op::Reduce || part.op() == Op::CheckedIndex) known = false;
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
  // Adding a large number and taking it away again is a way to round.
  constexpr double kRounder = 1 << 12;
  if (other.op() == Op::Const && user.op() != Op::Mul && user.op() != Op::Div &&
      std::abs(other.constant().as_float()) >= kRounder) {
    return std::nullopt;
  }
  if (user.op() == Op::Add) return Affine{user, inner.scale, inner.shift + other};
  if (user.op() == Op::Mul) return Affine{user, inner.scale * other, inner.shift * other};
  if (!is_left) return std::nullopt;
  if (user.op() == Op::Sub) return Affine{user, inner.scale, inner.shift - other};
  if (user.op() == Op::Div) return Affine{user, inner.scale / other, inner.shift / other};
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
  const Expr one = literal(DType::Float32, 1);
  Affine affine{reduction, one, literal(DType::Float32, 0)};
  while (const auto wider = widen(affine, compute.body, weight)) affine = *wider;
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
