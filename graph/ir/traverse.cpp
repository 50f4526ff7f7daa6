#include "graph/ir/traverse.h"

#include <algorithm>

#include "support/error.h"

namespace ingot {
namespace {

using Rule = std::function<Expr(const Expr&)>;

/// The subexpressions that a walk has met. Passes walk so often that std::unordered_set, with its
/// allocation for each element, would take half of their time.
class Seen {
 public:
  /// False if an equal expression is there already. `expr` must outlive the set.
  bool insert(const Expr& expr) {
    if (2 * (count_ + 1) > slots_.size()) grow();
    const ExprNode*& slot = slot_of(expr.node());
    if (slot != nullptr) return false;
    slot = &expr.node();
    ++count_;
    return true;
  }

 private:
  const ExprNode*& slot_of(const ExprNode& node) {
    for (size_t i = node.identity[0];; ++i) {
      const ExprNode*& slot = slots_[i & (slots_.size() - 1)];
      if (slot == nullptr || slot->identity == node.identity) return slot;
    }
  }

  void grow() {
    std::vector<const ExprNode*> nodes(std::max<size_t>(4 * slots_.size(), 64));
    nodes.swap(slots_);
    for (const ExprNode* node : nodes) {
      if (node != nullptr) slot_of(*node) = node;
    }
  }

  /// Their number is a power of two.
  std::vector<const ExprNode*> slots_;
  size_t count_ = 0;
};

void visit_once(const Expr& expr, Seen& seen, const std::function<void(const Expr&)>& visit) {
  if (!seen.insert(expr)) return;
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

bool reaches(const Expr& expr, const Expr& variable, Seen& seen) {
  if (expr.newest_variable() <= variable.newest_variable()) {
    return expr.newest_variable() == variable.newest_variable();
  }
  if (!seen.insert(expr)) return false;
  for (const Expr& operand : expr.operands()) {
    if (reaches(operand, variable, seen)) return true;
  }
  return false;
}

}  // namespace

void for_each_subexpression(const Expr& root, const std::function<void(const Expr&)>& visit) {
  Seen seen;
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
  Seen seen;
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
