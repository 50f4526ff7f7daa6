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

Refined refine(const Compute& compute, const Expr& reduction) {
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
        if (stride > 0 && dilation > 0 && tap.is_static() &&
            dimensions_along(load, position) == 1 && dimensions_along(load, tap) == 1) {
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
  return 2 * typical_count(left.source()) <= typical_count(right.source()) &&
         own_axes(refined, left, right).back().bound() >= kFewestColumnsToPrefer;
}

using Match = std::variant<Miss, Contraction, Window>;

constexpr Miss kNothingReused{"its reduction reads each element once"};

bool is_sum_of_products(const Expr& reduction) {
  const Expr& term = reduction.operand(0);
  return reduction.combiner() == Op::Add && term.op() == Op::Mul &&
         std::ranges::all_of(term.operands(), [](const Expr& factor) {
           return without_cast(factor).op() == Op::Load;
         });
}

// Whether the reduction reads the elements of each of its tensors several times over.
bool reuses_data(const Compute& compute, const Expr& reduction) {
  const int64_t terms = count_points(compute.axes) * count_points(reduction_axes(reduction));
  const std::vector<Expr> loads = find_all(reduction, Op::Load);
  return !loads.empty() && std::ranges::all_of(loads, [&](const Expr& load) {
    return terms >= 2 * load.source().count();
  });
}

Match match_product(const Refined& refined) {
  const Expr& term = refined.reduction.operand(0);
  if (is_half(term.dtype())) return Miss{"its products are summed in a 16-bit type"};
  Expr data = without_cast(term.operand(0));
  Expr weight = without_cast(term.operand(1));
  if (!is_affine_load(data) || !is_affine_load(weight)) {
    return Miss{"an operand is not read at constant strides"};
  }
  const bool right_packs = can_pack(refined, weight, data);
  if (can_pack(refined, data, weight) && (!right_packs || prefers_packing(refined, data, weight))) {
    std::swap(data, weight);
  } else if (!right_packs) {
    return Miss{"it has too few rows or columns for a register tile"};
  }
  const auto is_row = [&](const Axis& axis) { return !depends_on(weight, axis.variable); };
  return Contraction{assign_roles(refined, data, own_axes(refined, weight, data).back(), is_row),
                     weight};
}

// None if the reduction has no window at all.
std::optional<Match> match_window(const Refined& refined) {
  const Expr& term = refined.reduction.operand(0);
  const std::vector<Expr> loads = find_all(term, Op::Load);
  const auto data = std::find_if(loads.begin(), loads.end(), [&](const Expr& load) {
    return is_affine_load(load) && !find_window_axes(load, refined).empty();
  });
  if (!find_all(term, Op::Guard).empty()) return Miss{"its reduction has a condition inside"};
  if (data == loads.end()) return std::nullopt;

  const std::vector<WindowAxis> window_axes = find_window_axes(*data, refined);
  const Expr rest = substitute(term, {{*data, variable("data", data->dtype())}});
  const auto is_row = [&](const Axis& axis) {
    return std::any_of(window_axes.begin(), window_axes.end(), [&](const WindowAxis& window_axis) {
      return window_axis.position.variable == axis.variable;
    });
  };
  std::optional<Axis> column;
  for (const Axis& axis : refined.axes) {
    if (is_row(axis) && depends_on(rest, axis.variable)) {
      return Miss{"each position of its window has other weights"};
    }
    if (!is_row(axis) && axis.is_static() && axis.bound() >= kFewestWindowChannels &&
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
  if (std::none_of(window_axes.begin(), window_axes.end(), overlaps)) {
    return Miss{"its windows do not overlap"};
  }
  if (!column) return Miss{"its window has fewer than four channels to put in a vector"};
  if (!are_static(refined.depth) || std::ranges::any_of(refined.depth, moves_data_alone)) {
    return Miss{"its window also runs over many channels"};
  }
  return Window{assign_roles(refined, *data, *column, is_row)};
}

Match match_reduction(const Compute& compute, const Expr& reduction) {
  const auto has_size = [](const Axis& axis) { return axis.extent.is_size(); };
  if (!std::ranges::all_of(reduction_axes(reduction), has_size)) {
    return Miss{"the length of its sum differs from one element to the next"};
  }
  const Refined refined = refine(compute, reduction);
  Match match = is_sum_of_products(refined.reduction) ? match_product(refined)
                : reuses_data(compute, reduction)
                    ? Miss{"its reduction is neither a sum of products nor a window"}
                    : kNothingReused;
  return std::holds_alternative<Miss>(match) ? match_window(refined).value_or(match) : match;
}

}  // namespace

Expr without_cast(const Expr& expr) { return expr.op() == Op::Cast ? expr.operand(0) : expr; }

Expr reduction_of(const Compute& compute) {
  const std::vector<Expr> reductions = find_all(compute.body, Op::Reduce);
  return reductions.empty() ? Expr() : reductions.front();
}

std::variant<Miss, Contraction, Window> match_anchor(const Compute& compute) {
  const Expr reduction = reduction_of(compute);
  if (!reduction.has_value()) return Miss{"it works element by element"};
  Match match = match_reduction(compute, reduction);
  if (auto* miss = std::get_if<Miss>(&match)) miss->is_costly = reuses_data(compute, reduction);
  return match;
}

std::optional<Contraction> match_contraction(const Compute& compute) {
  Match match = match_anchor(compute);
  auto* contraction = std::get_if<Contraction>(&match);
  return contraction != nullptr ? std::optional(std::move(*contraction)) : std::nullopt;
}

}  // namespace ingot
