#include "codegen/cpu/templates/nest_plan.h"

#include <algorithm>

#include "graph/analysis/iteration_space.h"
#include "graph/ir/linear_form.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

// Instructions, roughly.
constexpr double kTranscendental = 15;
constexpr double kShuffledLoad = 3;
constexpr double kGatheredLane = 1.5;
constexpr double kScatteredLane = 2;
constexpr double kMask = 4;
constexpr double kHorizontal = 8;
constexpr double kFold = 3;
constexpr double kTransposition = 4;

// Visits what is computed per element, leaving out addresses, conditions on them and reductions.
void for_each_operation(const Expr& root, const std::function<void(const Expr&)>& visit) {
  std::unordered_map<Expr, bool> seen;
  const std::function<void(const Expr&)> descend = [&](const Expr& expr) {
    if (expr.operands().empty() || expr.op() == Op::Reduce || !seen.emplace(expr, true).second)
      return;
    visit(expr);
    if (expr.op() == Op::Load) return;
    for (size_t i = expr.op() == Op::Guard ? 1 : 0; i < expr.operands().size(); ++i) {
      descend(expr.operand(i));
    }
  };
  descend(root);
}

// The cost of `expr` for one vector along `variable`, or for one scalar if there is no variable.
double cost_of(const Expr& expr, const Expr& variable = {}, int lanes = 1) {
  double cost = 0;
  for_each_operation(expr, [&](const Expr& part) {
    cost += is_transcendental(part.op()) ? kTranscendental : 1;
    if (!variable.has_value()) return;
    if (part.op() == Op::Guard && depends_on(part.operand(0), variable)) cost += kMask;
    if (part.op() != Op::Load) return;
    const auto stride = stride_along(part.operand(0), variable);
    if (stride == 0 || stride == 1) return;
    const bool is_shuffled = stride >= -1 && stride <= kWidestShuffledStride;
    cost += is_shuffled ? kShuffledLoad * std::max<double>(*stride - 1, 1) : kGatheredLane * lanes;
  });
  return cost;
}

int lanes_for(const TemplateContext& context, const Nest& nest) {
  const std::vector<Expr> reductions = find_all(nest.value, Op::Reduce);
  return context.lanes_of(reductions.empty() ? nest.value.dtype() : reductions[0].dtype());
}

// A map on narrow integers alone has more of them in a register.
int lanes_along_output(const TemplateContext& context, const Nest& nest) {
  int64_t widest = 1;
  for_each_operation(nest.value, [&](const Expr& part) {
    widest = std::max<int64_t>(widest, is_integer(part.dtype()) ? size_of(part.dtype()) : 4);
  });
  const bool is_narrow = is_integer(nest.value.dtype()) && size_of(nest.value.dtype()) <= widest &&
                         widest <= 2 && find_all(nest.value, Op::Reduce).empty();
  return is_narrow ? context.target.vector_bytes / static_cast<int>(widest)
                   : lanes_for(context, nest);
}

// The mean number of lanes at work along `axis`.
double busy_lanes(const Axis& axis, int lanes) {
  const int64_t extent = typical(axis);
  return static_cast<double>(extent) / static_cast<double>(ceil_div(extent, lanes));
}

// The whole reduction is unrolled, for each of `lanes` outputs.
bool can_fold(const std::vector<Axis>& depth, const Axis& axis, int lanes) {
  constexpr int64_t kMostVectors = 2;
  return lanes >= 4 && depth.size() == 1 && depth[0].is_static() && depth[0].bound() % lanes == 0 &&
         depth[0].bound() <= kMostVectors * lanes && axis.is_static() && axis.bound() >= lanes;
}

}  // namespace

int64_t estimate_work(const Expr& value) {
  double work = 1 + cost_of(value);
  for (const Expr& reduction : find_all(value, Op::Reduce)) {
    work += (1 + cost_of(reduction.operand(0))) *
            static_cast<double>(typical_points(reduction_axes(reduction)));
  }
  return static_cast<int64_t>(work);
}

NestPlan plan_nest(const TemplateContext& context, const Nest& nest) {
  const int lanes = lanes_for(context, nest);
  const std::vector<Expr> reductions = find_all(nest.value, Op::Reduce);
  const std::vector<Axis> depth =
      reductions.empty() ? std::vector<Axis>() : reduction_axes(reductions[0]);
  const auto reduction_cost = [&](const Axis& axis, int busy) {
    if (reductions.empty()) return 0.0;
    return (1 + cost_of(reductions[0].operand(0), axis.variable, busy)) *
           static_cast<double>(typical_points(depth));
  };

  NestPlan best{.cost = static_cast<double>(estimate_work(nest.value))};
  const auto consider = [&](NestPlan::Kind kind, size_t axis, double cost) {
    if (cost < best.cost) best = {kind, axis, lanes, cost};
  };
  for (size_t d = nest.axes.size(); d-- > 0;) {
    const Axis& axis = nest.axes[d];
    const auto used = static_cast<int>(std::min<int64_t>(lanes, axis.bound()));
    const double compute = cost_of(nest.value, axis.variable, used) + reduction_cost(axis, used);
    const double store = stride_along(nest.index, axis.variable) == 1 ? 1 : kScatteredLane * used;
    consider(NestPlan::Kind::Output, d, (compute + store) / busy_lanes(axis, lanes));

    if (can_fold(depth, axis, lanes)) {
      const double rest = cost_of(nest.value, axis.variable, lanes) + store;
      consider(NestPlan::Kind::Folded, d,
               reduction_cost(depth[0], lanes) / lanes + kFold + rest / busy_lanes(axis, lanes));
    }

    const Axis& last = nest.axes.back();
    const auto fills_tile = [&](const Axis& a) { return typical(a) >= lanes; };
    if (d + 1 < nest.axes.size() && reductions.empty() && lanes >= 4 && fills_tile(axis) &&
        fills_tile(last) && stride_along(nest.index, last.variable) == 1) {
      consider(NestPlan::Kind::Transposed, d, (compute + kTransposition) / busy_lanes(axis, lanes));
    }
    if (d + 1 < nest.axes.size() && reductions.empty() && last.is_static() &&
        last.bound() <= kWidestShuffledStride && stride_along(nest.index, last.variable) == 1 &&
        stride_along(nest.index, axis.variable) == last.bound()) {
      consider(NestPlan::Kind::Interleaved, d, (compute + kShuffledLoad) / busy_lanes(axis, lanes));
    }
  }
  for (size_t d = depth.size(); d-- > 0;) {
    const auto used = static_cast<int>(std::min<int64_t>(lanes, depth[d].bound()));
    consider(NestPlan::Kind::Reduction, d,
             reduction_cost(depth[d], used) / busy_lanes(depth[d], lanes) + kHorizontal + 1 +
                 cost_of(nest.value));
  }
  if (best.kind == NestPlan::Kind::Output &&
      stride_along(nest.index, nest.axes[best.axis].variable) == 1) {
    best.lanes = lanes_along_output(context, nest);
  }
  return best;
}

}  // namespace ingot::cpu
