#include "graph/ir/traverse.h"

#include <unordered_set>

#include "support/error.h"

namespace ingot {
namespace {

using Rule = std::function<Expr(const Expr&)>;

void visit_once(const Expr& expr, std::unordered_set<Expr>& seen,
                const std::function<void(const Expr&)>& visit) {
  if (!seen.insert(expr).second) return;
  for (const Expr& operand : expr.operands()) visit_once(operand, seen, visit);
  visit(expr);
}

// `done` holds what is already rewritten, and so may be seeded with replacements.
Expr rewrite_once(const Expr& expr, Substitution& done, const Rule& rule) {
  if (const auto found = done.find(expr); found != done.end()) return found->second;
  std::vector<Expr> operands;
  operands.reserve(expr.operands().size());
  for (const Expr& operand : expr.operands()) operands.push_back(rewrite_once(operand, done, rule));
  Expr result = operands == expr.operands() ? expr : with_operands(expr, std::move(operands));
  if (rule) result = rule(result);
  done.emplace(expr, result);
  return result;
}

bool reaches(const Expr& expr, const Expr& variable, std::unordered_set<Expr>& seen) {
  if (expr.newest_variable() <= variable.newest_variable()) {
    return expr.newest_variable() == variable.newest_variable();
  }
  if (!seen.insert(expr).second) return false;
  for (const Expr& operand : expr.operands()) {
    if (reaches(operand, variable, seen)) return true;
  }
  return false;
}

}  // namespace

void for_each_subexpression(const Expr& root, const std::function<void(const Expr&)>& visit) {
  std::unordered_set<Expr> seen;
  visit_once(root, seen, visit);
}

std::vector<Expr> find_all(const Expr& root, Op op) {
  std::vector<Expr> found;
  for_each_subexpression(root, [&](const Expr& expr) {
    if (expr.op() == op) found.push_back(expr);
  });
  return found;
}

bool depends_on(const Expr& root, const Expr& variable) {
  INGOT_CHECK(variable.op() == Op::Var);
  std::unordered_set<Expr> seen;
  return reaches(root, variable, seen);
}

Expr rewrite(const Expr& root, const Rule& rule) {
  Substitution done;
  return rewrite_once(root, done, rule);
}

Expr substitute(const Expr& root, const Substitution& replacements) {
  Substitution done = replacements;
  return rewrite_once(root, done, {});
}

Expr substitute(const Expr& root, const std::vector<Axis>& axes, const Indices& indices) {
  INGOT_CHECK(axes.size() == indices.size());
  Substitution done;
  for (size_t d = 0; d < axes.size(); ++d) done.emplace(axes[d].variable, indices[d]);
  return rewrite_once(root, done, {});
}

}  // namespace ingot
