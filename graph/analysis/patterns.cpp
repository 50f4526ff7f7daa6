#include "graph/analysis/patterns.h"

#include <algorithm>

#include "graph/analysis/iteration_space.h"
#include "graph/ir/linear_form.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

// Below these sizes most of a register tile would idle, and the generic kernel does better.
constexpr int64_t kFewestWindowChannels = 4;
constexpr int64_t kFewestRowsToPackFor = 4;
constexpr int64_t kFewestColumnsToPrefer = 16;

struct Refined {
  std::vector<Axis> axes;
  Indices output_index;
  Expr body;
  Expr reduction;
  std::vector<Axis> depth;
};

std::optional<Refined> refine(const Compute& compute) {
  const Expr reduction = reduction_of(compute);
  if (!reduction.has_value() || !are_static(compute.axes) ||
      !are_static(reduction_axes(reduction))) {
    return std::nullopt;
  }
  // Only the reduction decides the axes: a division in the epilogue is done once per result.
  IterationSpace space{compute.axes, {reduction}};
  for (const Axis& axis : compute.axes) space.expressions.push_back(axis.index());
  space = refine_axes(std::move(space));
  const Indices index(space.expressions.begin() + 1, space.expressions.end());
  return Refined{space.axes, index, substitute(compute.body, compute.axes, index),
                 space.expressions[0], reduction_axes(reduction)};
}

bool is_affine_load(const Expr& expr) {
  return expr.op() == Op::Load &&
         std::all_of(expr.operands().begin(), expr.operands().end(),
                     [](const Expr& index) { return LinearForm(index).is_affine(); });
}

int64_t dimensions_along(const Expr& load, const Axis& axis) {
  return std::count_if(load.operands().begin(), load.operands().end(),
                       [&](const Expr& index) { return depends_on(index, axis.variable); });
}

std::vector<WindowAxis> find_window_axes(const Expr& load, const Refined& refined) {
  std::vector<WindowAxis> window_axes;
  for (int d = 0; d < load.source().rank(); ++d) {
    const LinearForm index(load.operand(d));
    if (index.terms().size() != 2) continue;
    for (const Axis& position : refined.axes) {
      for (const Axis& tap : refined.depth) {
        const int64_t stride = index.factor_of(position.variable);
        const int64_t dilation = index.factor_of(tap.variable);
        if (stride > 0 && dilation > 0 && dimensions_along(load, position) == 1 &&
            dimensions_along(load, tap) == 1) {
          window_axes.push_back({d, position, tap, stride, dilation, index.constant()});
        }
      }
    }
  }
  return window_axes;
}

std::vector<Axis> own_axes(const Refined& refined, const Expr& of, const Expr& other) {
  std::vector<Axis> axes;
  for (const Axis& axis : refined.axes) {
    if (depends_on(of, axis.variable) && !depends_on(other, axis.variable)) axes.push_back(axis);
  }
  return axes;
}

TiledReduction assign_roles(const Refined& refined, const Expr& data, const Axis& column,
                            const std::function<bool(const Axis&)>& is_row) {
  TiledReduction result{refined.output_index,
                        refined.body,
                        refined.reduction,
                        column,
                        {},
                        {},
                        refined.depth,
                        data,
                        find_window_axes(data, refined)};
  for (const Axis& axis : refined.axes) {
    if (axis.variable != column.variable)
      (is_row(axis) ? result.rows : result.batch).push_back(axis);
  }
  return result;
}

// Whether `weight` can be the operand that is packed into column panels.
bool can_pack(const Refined& refined, const Expr& weight, const Expr& data) {
  if (own_axes(refined, weight, data).empty() || !find_window_axes(weight, refined).empty())
    return false;
  return weight.source().is_constant() ||
         count_points(own_axes(refined, data, weight)) >= kFewestRowsToPackFor;
}

// Packing a constant is free, and packing the smaller operand is the cheaper.
bool prefers_packing(const Refined& refined, const Expr& left, const Expr& right) {
  if (left.source().is_constant() != right.source().is_constant()) {
    return left.source().is_constant();
  }
  return 2 * left.source().count() <= right.source().count() &&
         own_axes(refined, left, right).back().bound() >= kFewestColumnsToPrefer;
}

}  // namespace

Expr reduction_of(const Compute& compute) {
  const std::vector<Expr> reductions = find_all(compute.body, Op::Reduce);
  return reductions.empty() ? Expr() : reductions.front();
}

std::optional<Contraction> match_contraction(const Compute& compute) {
  const auto refined = refine(compute);
  if (!refined || refined->reduction.combiner() != Op::Add) return std::nullopt;
  const Expr& term = refined->reduction.operand(0);
  if (term.op() != Op::Mul || is_half(term.dtype())) return std::nullopt;
  const auto uncast = [](const Expr& e) { return e.op() == Op::Cast ? e.operand(0) : e; };
  Expr data = uncast(term.operand(0));
  Expr weight = uncast(term.operand(1));
  if (!is_affine_load(data) || !is_affine_load(weight)) return std::nullopt;

  const bool right_packs = can_pack(*refined, weight, data);
  if (can_pack(*refined, data, weight) &&
      (!right_packs || prefers_packing(*refined, data, weight))) {
    std::swap(data, weight);
  } else if (!right_packs) {
    return std::nullopt;
  }
  const auto is_row = [&](const Axis& axis) { return !depends_on(weight, axis.variable); };
  return Contraction{assign_roles(*refined, data, own_axes(*refined, weight, data).back(), is_row),
                     weight};
}

std::optional<Window> match_window(const Compute& compute) {
  const auto refined = refine(compute);
  if (!refined) return std::nullopt;
  const Expr& term = refined->reduction.operand(0);
  const std::vector<Expr> loads = find_all(term, Op::Load);
  const auto data = std::find_if(loads.begin(), loads.end(), [&](const Expr& load) {
    return is_affine_load(load) && !find_window_axes(load, *refined).empty();
  });
  if (data == loads.end() || !find_all(term, Op::Guard).empty()) return std::nullopt;

  const std::vector<WindowAxis> window_axes = find_window_axes(*data, *refined);
  const Expr rest = substitute(term, {{*data, variable("data", data->dtype())}});
  const auto is_row = [&](const Axis& axis) {
    return std::any_of(window_axes.begin(), window_axes.end(), [&](const WindowAxis& window_axis) {
      return window_axis.position.variable == axis.variable;
    });
  };
  std::optional<Axis> column;
  for (const Axis& axis : refined->axes) {
    if (is_row(axis) && depends_on(rest, axis.variable)) return std::nullopt;
    if (!is_row(axis) && axis.bound() >= kFewestWindowChannels &&
        std::count(data->operands().begin(), data->operands().end(), axis.variable) == 1) {
      column = axis;
    }
  }
  // A tile gains nothing where windows lie apart, or where the reduction runs over channels too.
  const auto moves_data_alone = [&](const Axis& tap) {
    return std::count(data->operands().begin(), data->operands().end(), tap.variable) > 0 &&
           tap.bound() > 8;
  };
  const auto overlaps = [](const WindowAxis& window_axis) {
    return window_axis.stride <= (window_axis.tap.bound() - 1) * window_axis.dilation;
  };
  if (!column || std::none_of(window_axes.begin(), window_axes.end(), overlaps) ||
      std::any_of(refined->depth.begin(), refined->depth.end(), moves_data_alone)) {
    return std::nullopt;
  }
  return Window{assign_roles(*refined, *data, *column, is_row)};
}

std::optional<TiledReduction> match_anchor(const Node& node) {
  const auto* compute = node.as<Compute>();
  if (compute == nullptr) return std::nullopt;
  if (auto contraction = match_contraction(*compute)) return *contraction;
  if (auto window = match_window(*compute)) return *window;
  return std::nullopt;
}

}  // namespace ingot
