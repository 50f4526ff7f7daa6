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

void update_element(KernelBuilder& builder, const Scatter& scatter, const Value& output,
                    const Indices& point) {
  const auto at_point = [&](const Expr& expr) {
    return substitute(builder.lower(expr), scatter.axes, point);
  };
  builder.when(at_point(scatter.condition), [&] {
    Indices indices;
    for (const Expr& index : scatter.indices) indices.push_back(builder.let("at", at_point(index)));
    Expr update = at_point(scatter.update);
    if (scatter.current.has_value()) {
      update = substitute(update, Substitution{{scatter.current, builder.load(output, indices)}});
    }
    builder.store_element(output, indices, update);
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
  const std::vector<Axis> inner(scatter->axes.begin() + std::ssize(outer), scatter->axes.end());
  builder.parallel(outer, [&](const Indices& item) {
    builder.loops(inner, [&](const Indices& rest) {
      Indices point = item;
      point.insert(point.end(), rest.begin(), rest.end());
      update_element(builder, *scatter, node.output(), point);
    });
  });
  return true;
}

}  // namespace ingot::cpu
