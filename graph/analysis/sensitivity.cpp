#include "graph/analysis/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "graph/ir/traverse.h"

namespace ingot {
namespace {

enum class Sign : uint8_t { Any, NotNegative, Positive };

// A smaller constant counts as zero: an epsilon stops a NaN, but a sum's error still dwarfs it.
constexpr double kClearOfZero = 1.0 / 16;

Sign sign_of(const Expr& expr, int depth = 4) {
  if (!is_float(expr.dtype()) || depth == 0) return Sign::Any;
  const auto operand = [&](size_t i) { return sign_of(expr.operand(i), depth - 1); };
  switch (expr.op()) {
    case Op::Const: {
      const double value = expr.constant().as_float();
      return value >= kClearOfZero ? Sign::Positive : value >= 0 ? Sign::NotNegative : Sign::Any;
    }
    case Op::Exp:
    case Op::Sigmoid: return Sign::Positive;
    case Op::Abs: return Sign::NotNegative;
    case Op::Cast:
    case Op::Sqrt: return operand(0);
    case Op::Max: return std::max(operand(0), operand(1));
    case Op::Mul:
      return expr.operand(0) == expr.operand(1) ? Sign::NotNegative
                                                : std::min(operand(0), operand(1));
    case Op::Add: {
      const auto [less, more] = std::minmax({operand(0), operand(1)});
      return less == Sign::Any ? Sign::Any : more;
    }
    default: return Sign::Any;
  }
}

// Whether both sides of a Select agree where its condition, x < constant or the like, changes.
bool is_continuous(const Expr& select) {
  const Expr& test = select.operand(0);
  if (test.op() != Op::Lt && test.op() != Op::Le) return false;
  const size_t fixed = test.operand(0).op() == Op::Const ? 0 : 1;
  if (test.operand(fixed).op() != Op::Const) return false;
  const auto at_threshold = [&](const Expr& side) {
    const Expr there = substitute(side, {{test.operand(1 - fixed), test.operand(fixed)}});
    // What is left are parameters, such as PRelu's slopes, for which any number will do.
    return rewrite(there, [](const Expr& part) {
      const bool is_parameter = part.op() == Op::Load && part.source().is_constant();
      return is_parameter ? literal(part.dtype(), 0.75) : part;
    });
  };
  const Expr a = at_threshold(select.operand(1));
  const Expr b = at_threshold(select.operand(2));
  return a.op() == Op::Const && b.op() == Op::Const &&
         a.constant().as_float() == b.constant().as_float();
}

// Whether a tiny change of the operand at `position` can change the result of `expr` greatly.
bool amplifies(const Expr& expr, size_t position) {
  const Expr& operand = expr.operand(position);
  if (!is_float(operand.dtype())) return false;
  const auto may_be_zero = [&] { return sign_of(operand) != Sign::Positive; };
  switch (expr.op()) {
    // A number is compared with itself only to find NaNs.
    case Op::Eq:
    case Op::Ne: return expr.operand(0) != expr.operand(1);
    case Op::Lt:
    case Op::Le:
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Rem:
    case Op::Bitcast:
    case Op::Asin:
    case Op::Acos:
    case Op::Acosh:
    case Op::Atanh: return true;
    case Op::Cast: return !is_float(expr.dtype());
    case Op::Sqrt:
    case Op::Log: return may_be_zero();
    case Op::Log1p: return sign_of(operand) == Sign::Any;
    case Op::Div: return position == 1 && may_be_zero();
    case Op::Pow: {
      const Expr& exponent = expr.operand(1);
      const double power = exponent.op() == Op::Const ? exponent.constant().as_float() : -1;
      return position == 0 && (power < 0 || power != std::floor(power)) && may_be_zero();
    }
    default: return false;
  }
}

// Walks a block from its end, so that each value's readers come before it.
class SensitivityFinder {
 public:
  std::unordered_set<Value> find(const Block& block) && {
    visit(block);
    return std::move(sums_);
  }

 private:
  void visit(const Block& block) {
    for (const Node& node : std::views::reverse(block.nodes)) {
      const bool is_sensitive = values_.contains(node.output());
      if (const auto* compute = node.as<Compute>()) {
        seen_[0].clear();
        seen_[1].clear();
        visit(compute->body, is_sensitive, node.output());
      } else if (const auto* branch = node.as<If>()) {
        for (const Block* inner : {&branch->then_block, &branch->else_block}) {
          pass_on(node.outputs, inner->results);
          visit(*inner);
        }
      } else if (const auto* loop = node.as<Loop>()) {
        visit(*loop, node.outputs);
      } else if (is_sensitive && (node.as<Concat>() != nullptr || node.as<Scatter>() != nullptr)) {
        for (const Value& input : inputs_of(node)) values_.insert(input);
      }
    }
  }

  void visit(const Loop& loop, const std::vector<Value>& outputs) {
    pass_on(outputs, loop.body.results);
    // The second time round, for what the next iteration makes of the carried values.
    for (int round = 0; round < 2; ++round) {
      visit(loop.body);
      pass_on(loop.body.parameters, loop.body.results);
    }
    pass_on(std::span(loop.body.parameters).subspan(1), loop.initial);
  }

  void pass_on(std::span<const Value> readers, std::span<const Value> sources) {
    for (size_t i = 0; i < std::min(readers.size(), sources.size()); ++i) {
      if (values_.contains(readers[i])) values_.insert(sources[i]);
    }
  }

  void visit(const Expr& expr, bool is_sensitive, const Value& output) {
    if (!seen_[is_sensitive ? 1 : 0].insert(expr).second) return;
    if (is_sensitive && expr.op() == Op::Load) values_.insert(expr.source());
    if (is_sensitive && expr.op() == Op::Reduce) sums_.insert(output);
    const bool passes_on = is_sensitive && expr.op() != Op::Reduce && expr.op() != Op::Load;
    const size_t first = expr.op() == Op::Select && is_continuous(expr) ? 1 : 0;
    for (size_t i = first; i < expr.operands().size(); ++i) {
      visit(expr.operand(i), passes_on || amplifies(expr, i), output);
    }
  }

  /// Those that reach such an operation.
  std::unordered_set<Value> values_;
  std::unordered_set<Value> sums_;
  /// Of the node in hand: what was met as not sensitive, and as sensitive.
  std::array<std::unordered_set<Expr>, 2> seen_;
};

}  // namespace

std::unordered_set<Value> find_sensitive_sums(const Block& block) {
  return SensitivityFinder().find(block);
}

}  // namespace ingot
