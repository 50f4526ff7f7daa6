#include "codegen/schedule/weight_packing.h"

#include <algorithm>

#include "graph/analysis/iteration_space.h"
#include "graph/interpreter/recipes.h"
#include "graph/ir/linear_form.h"
#include "graph/ir/traverse.h"

namespace ingot {

Value rearranged(const std::vector<Axis>& axes, const Expr& element) {
  return derived_constant("packed", {axes, element});
}

Expr converted(const Expr& load, DType type) {
  if (load.dtype() == type) return load;
  const std::vector<Axis> axes = make_axes("i", load.source().shape());
  return rearranged(axes, cast(type, load.source()(indices_of(axes))))(load.operands());
}

std::vector<Axis> packed_depth_order(const TemplateContext& context, std::vector<Axis> depth,
                                     const std::vector<Axis>& defined) {
  const auto name_of = [&](const Axis& axis) {
    const auto position = std::ranges::find(defined, axis.variable, &Axis::variable);
    return "place_of_depth" + std::to_string(position - defined.begin());
  };
  std::ranges::stable_sort(depth, {},
                           [&](const Axis& axis) { return context.shared_or(name_of(axis), 0); });
  for (int64_t place = 0; const Axis& axis : depth) {
    context.builder.note_packing(name_of(axis), place++);
  }
  return depth;
}

Expr with_channels_last(KernelBuilder& builder, const Expr& term, const Window& window) {
  return rewrite(term, [&](const Expr& load) {
    if (load.op() != Op::Load || !load.source().is_constant() ||
        !depends_on(load, window.column.variable)) {
      return load;
    }
    const Expr offset = flatten(load.operands(), row_major_strides(load.source().extents()));
    if (!LinearForm(offset).is_affine()) return load;
    std::vector<Axis> axes = window.batch;
    axes.insert(axes.end(), window.depth.begin(), window.depth.end());
    std::erase_if(axes, [&](const Axis& axis) { return !depends_on(load, axis.variable); });
    axes.push_back(window.column);
    return builder.packed_input(load.source(), rearranged(axes, load))({position_in(axes)});
  });
}

}  // namespace ingot
