#include "graph/interpreter/cost.h"

#include <algorithm>

#include "graph/ir/traverse.h"

namespace ingot {
namespace {

// In steps of a matrix product, which is far quicker than any other sum.
double cost_of_term(const Expr& term) {
  const auto is_load = [](const Expr& factor) { return factor.op() == Op::Load; };
  if (term.op() == Op::Mul && std::ranges::all_of(term.operands(), is_load)) return 1;
  constexpr double kCostOfOperation = 8;
  double cost = 0;
  for_each_subexpression(term, [&](const Expr&) { cost += kCostOfOperation; });
  return cost;
}

}  // namespace

double cost_of_sums(const Node& node) {
  const auto* compute = node.as<Compute>();
  if (compute == nullptr) return 0;
  double total = 0;
  for (const Expr& reduction : find_all(compute->body, Op::Reduce)) {
    auto terms = static_cast<double>(node.output().count());
    for (const Axis& axis : reduction_axes(reduction)) terms *= static_cast<double>(axis.bound());
    total += terms * cost_of_term(reduction.operand(0));
  }
  return total;
}

bool is_quick_to_evaluate(const Node& node) { return cost_of_sums(node) <= 1 << 30; }

}  // namespace ingot
