#include "graph/analysis/integer_limits.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "graph/ir/traverse.h"
#include "support/overloaded.h"

namespace ingot {
namespace {

constexpr int64_t kZeroOrOne = 2;

/// Why a value should be small, the strongest reason first.
enum class Reason : uint8_t {
  /// A larger value would make the run fail, or last too long.
  Required,
  /// It is a flag, and almost every value of its type would mean true.
  Mask,
  /// A larger value is harmless, but tests little: it is clamped, say. This spares the narrow
  /// types, whose whole range a table or a quantised tensor does use.
  Useful,
};

struct Demand {
  Reason reason;
  int64_t limit;
};

/// The lowest limit for each reason.
class Demands {
 public:
  /// Whether that says anything new.
  bool add(Demand demand) {
    std::optional<int64_t>& limit = limits_[static_cast<size_t>(demand.reason)];
    if (limit && *limit <= demand.limit) return false;
    limit = demand.limit;
    return true;
  }

  std::optional<int64_t> strongest() const {
    for (const std::optional<int64_t>& limit : limits_) {
      if (limit) return limit;
    }
    return std::nullopt;
  }

 private:
  std::array<std::optional<int64_t>, 3> limits_;
};

bool is_constant(const Expr& expr, double value) {
  return expr.op() == Op::Const && cast(DType::Float64, expr.constant()).as_float() == value;
}

/// Whether `select` is p < 0 ? p + n : p, which lets an index count from the end.
bool wraps_negative_index(const Expr& select) {
  const Expr& condition = select.operand(0);
  return condition.op() == Op::Lt && condition.operand(0) == select.operand(2) &&
         is_constant(condition.operand(1), 0);
}

/// Follows each demand back from where it arises to the values that must meet it.
class LimitFinder {
 public:
  explicit LimitFinder(const Block& block) {
    survey(block);
    while (!pending_.empty()) {
      const auto [value, demand] = pending_.back();
      pending_.pop_back();
      if (demand.reason == Reason::Useful && is_integer(value.dtype()) &&
          size_of(value.dtype()) <= 2) {
        continue;
      }
      if (value.is_constant() || !demands_[value].add(demand)) continue;
      const auto [first, last] = sources_.equal_range(value);
      for (auto source = first; source != last; ++source) pass_on(source->second, demand);
    }
  }

  std::unordered_map<Value, int64_t> limits() const {
    std::unordered_map<Value, int64_t> result;
    for (const auto& [value, demands] : demands_) {
      if (is_integer(value.dtype())) result[value] = demands.strongest().value();
    }
    return result;
  }

 private:
  void require_small(const Value& value) {
    pending_.push_back({value, {Reason::Required, kZeroOrOne}});
  }

  /// Stands for any element of `value`, so it has no indices.
  static Expr element_of(const Value& value) {
    return Expr(ExprNode{.op = Op::Load, .dtype = value.dtype(), .source = value});
  }

  void copies(const Value& to, const Value& from) { sources_.emplace(to, element_of(from)); }

  void computes(const Value& to, const Expr& body) {
    sources_.emplace(to, body);
    survey(body);
  }

  void survey(const Block& block) {
    for (const Node& node : block.nodes) {
      for (const Block* inner : blocks_of(node)) survey(*inner);
      for (const Expr& symbol : symbols_of(node)) require_small(symbol.source());
      survey(node);
    }
  }

  void survey(const Node& node) {
    const std::vector<Value>& outputs = node.outputs;
    const Overloaded visit{
        [&](const Compute& compute) { computes(outputs[0], compute.body); },
        [&](const Concat& concat) {
          for (const Value& piece : concat.pieces) copies(outputs[0], piece);
        },
        [&](const Scatter& scatter) {
          copies(outputs[0], scatter.base);
          computes(outputs[0], scatter.update);
          survey(scatter.condition);
          survey_indices(scatter.indices, scatter.base);
          for (const Expr& index : scatter.indices) survey(index);
          for (const Axis& axis : scatter.axes) {
            pass_on(axis.extent, {Reason::Required, kZeroOrOne});
          }
        },
        [&](const Scan& scan) {
          const Expr element = element_of(scan.input);
          sources_.emplace(outputs[0], binary(scan.combiner, element, element));
        },
        [](const ArgSort& /*sort*/) {},
        [](const Require& /*require*/) {},
        [&](const NonMaxSuppression& nms) { require_small(nms.max_per_class); },
        [&](const If& branch) {
          for (size_t i = 0; i < outputs.size(); ++i) {
            copies(outputs[i], branch.then_block.results[i]);
            copies(outputs[i], branch.else_block.results[i]);
          }
        },
        [&](const Loop& loop) {
          for (const Value& bound : {loop.trip_count, loop.condition, loop.body.results[0]}) {
            require_small(bound);
          }
          for (size_t i = 1; i < outputs.size(); ++i) copies(outputs[i], loop.body.results[i]);
          for (size_t i = 1; i < loop.body.parameters.size(); ++i) {
            copies(outputs[i], loop.body.parameters[i]);
            copies(loop.body.parameters[i], loop.initial[i - 1]);
            copies(loop.body.parameters[i], loop.body.results[i]);
          }
        }};
    std::visit(visit, node.primitive);
  }

  void survey_indices(const Indices& indices, const Value& indexed) {
    for (size_t d = 0; d < indices.size(); ++d) {
      pass_on(indices[d], {Reason::Useful, std::max<int64_t>(indexed.extents()[d], 1)});
    }
  }

  void survey(const Expr& root) {
    for_each_subexpression(root, [&](const Expr& expr) {
      switch (expr.op()) {
        case Op::Load: return survey_indices(expr.operands(), expr.source());
        case Op::CheckedIndex: return survey_check(expr.operand(0), expr.operand(1));
        case Op::Reduce:
          for (const Axis& axis : reduction_axes(expr)) {
            pass_on(axis.extent, {Reason::Required, kZeroOrOne});
          }
          return;
        // Positions become angles, and a huge angle would amplify every rounding.
        case Op::Sin:
        case Op::Cos:
        case Op::Tan: return pass_on(expr.operand(0), {Reason::Useful, kZeroOrOne});
        default: return survey_masks(expr);
      }
    });
  }

  void survey_check(const Expr& index, const Expr& extent) {
    pass_on(index, {Reason::Required, std::max<int64_t>(extent.as_integer().value_or(2), 1)});
    // The importer asserts a condition by choosing between a good index and -1.
    if (index.op() == Op::Select && is_constant(index.operand(2), -1)) {
      for (const Expr& load : find_all(index.operand(0), Op::Load)) require_small(load.source());
    }
  }

  void survey_masks(const Expr& expr) {
    constexpr Demand kMask = {Reason::Mask, kZeroOrOne};
    if (expr.op() == Op::Cast && expr.dtype() == DType::Bool) pass_on(expr.operand(0), kMask);
    for (size_t side = 0; is_binary(expr.op()) && side < 2; ++side) {
      const Expr& one = expr.operand(side);
      const Expr& other = expr.operand(1 - side);
      const bool is_equality = expr.op() == Op::Eq || expr.op() == Op::Ne;
      if (is_equality && other.op() == Op::Const) pass_on(one, kMask);
      // 1 - mask, or mask - 1. Index arithmetic writes the first as 1 + mask * -1.
      if (expr.op() == Op::Sub && is_float(expr.dtype()) && is_constant(other, 1)) {
        pass_on(one, kMask);
      }
      if (expr.op() == Op::Add && is_constant(other, 1) && one.op() == Op::Mul &&
          is_constant(one.operand(1), -1)) {
        pass_on(one.operand(0), kMask);
      }
      // A length or a class, compared with a position.
      if (is_comparison(expr.op()) && other.op() != Op::Const && other.range().is_bounded()) {
        pass_on(one, {Reason::Useful, std::max<int64_t>(other.range().high + 2, kZeroOrOne)});
      }
    }
  }

  /// Asks of the values that `expr` loads what it takes for `expr` to meet the demand.
  void pass_on(const Expr& expr, Demand demand) {
    if (!visited_[expr].add(demand)) return;
    switch (expr.op()) {
      case Op::Load: pending_.emplace_back(expr.source(), demand); return;
      // Its own demand is the one that counts.
      case Op::CheckedIndex: return;
      case Op::Select:
      case Op::Guard:
        if (!wraps_negative_index(expr)) pass_on(expr.operand(1), demand);
        return pass_on(expr.operand(2), demand);
      case Op::Cast:
      case Op::Min:
      case Op::Max:
        for (const Expr& operand : expr.operands()) pass_on(operand, demand);
        return;
      default: break;
    }
    // What is made by arithmetic is a number, even if it is then tested for zero.
    if (demand.reason == Reason::Mask) return;
    // Whatever is compared, the answer is 0 or 1.
    const Reason reason = is_comparison(expr.op()) ? Reason::Useful : demand.reason;
    for (const Expr& operand : expr.operands()) pass_on(operand, {reason, kZeroOrOne});
  }

  /// The expressions that the elements of a value can come from.
  std::unordered_multimap<Value, Expr> sources_;
  std::vector<std::pair<Value, Demand>> pending_;
  std::unordered_map<Expr, Demands> visited_;
  std::unordered_map<Value, Demands> demands_;
};

}  // namespace

std::unordered_map<Value, int64_t> find_integer_limits(const Block& block) {
  return LimitFinder(block).limits();
}

}  // namespace ingot
