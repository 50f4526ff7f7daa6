#include <algorithm>

#include "codegen/cpu/templates/algorithms/algorithms.h"
#include "codegen/cpu/templates/nest_loops.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

void copy_base(TemplateContext& context, const Value& base, const Value& output) {
  const std::vector<Axis> axes = make_axes("i", base.shape());
  const KernelBuilder::Location to = context.builder.locate(output, indices_of(axes));
  emit_parallel_nest(context,
                     {axes, to.buffer, to.index, context.builder.load(base, indices_of(axes))});
}

/// The extents of the leading axes that may run in parallel. An axis that is itself one of the
/// indices never reaches one element twice, so the order along it does not matter.
Indices independent_extents(const Scatter& scatter, int64_t wanted_items) {
  Indices extents;
  for (const Axis& axis : scatter.axes) {
    const bool is_index =
        std::count(scatter.indices.begin(), scatter.indices.end(), axis.variable) > 0;
    if (typical(product_of(extents)) >= wanted_items || !(is_index || axis.bound() == 1)) {
      break;
    }
    extents.push_back(axis.extent);
  }
  return extents;
}

/// Whether the last axis runs along a row of the output, and decides nothing else.
bool updates_rows(const Scatter& scatter) {
  if (scatter.axes.empty()) return false;
  const Expr& last = scatter.axes.back().variable;
  const auto moves = [&](const Expr& index) { return depends_on(index, last); };
  return typical(scatter.axes.back()) >= 4 && scatter.indices.back() == last &&
         std::ranges::count_if(scatter.indices, moves) == 1 && !moves(scatter.condition);
}

/// The element at `point`. If that lacks the last axis, the whole row.
void update(TemplateContext& context, const Scatter& scatter, const Value& output, Indices point) {
  KernelBuilder& builder = context.builder;
  const bool is_row = point.size() < scatter.axes.size();
  if (is_row) point.push_back(scatter.axes.back().variable);
  const auto at_point = [&](const Expr& expr) {
    return substitute(builder.lower(expr), scatter.axes, point);
  };
  builder.when(at_point(scatter.condition), [&] {
    Indices indices;
    for (const Expr& index : scatter.indices) {
      const bool moves = is_row && index == point.back();
      indices.push_back(moves ? index : builder.let("at", at_point(index)));
    }
    Expr value = at_point(scatter.update);
    if (scatter.current.has_value()) {
      value = substitute(value, Substitution{{scatter.current, builder.load(output, indices)}});
    }
    if (!is_row) return builder.store_element(output, indices, value);
    const KernelBuilder::Location to = builder.locate(output, indices);
    for_each_piece(builder, "column", scatter.axes.back().extent, context.lanes_of(value.dtype()),
                   [&](const Expr& first, int64_t count) {
                     const Lanes lanes{point.back(), first, static_cast<int>(count)};
                     store_lanes(builder, to.buffer, to.index, lanes, vectorize(value, lanes));
                   });
  });
}

}  // namespace

bool emit_scatter(TemplateContext& context) {
  const Node& node = context.task.stages.back();
  const auto* scatter = node.as<Scatter>();
  if (scatter == nullptr) return false;
  KernelBuilder& builder = context.builder;
  copy_base(context, scatter->base, node.output());
  const Indices outer = independent_extents(*scatter, context.wanted_items());
  std::vector<Axis> inner(scatter->axes.begin() + std::ssize(outer), scatter->axes.end());
  if (!inner.empty() && updates_rows(*scatter)) inner.pop_back();
  builder.parallel(outer, [&](const Indices& item) {
    builder.loops(inner, [&](const Indices& rest) {
      Indices point = item;
      point.insert(point.end(), rest.begin(), rest.end());
      update(context, *scatter, node.output(), point);
    });
  });
  return true;
}

}  // namespace ingot::cpu
