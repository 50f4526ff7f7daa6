// Any Compute stages, a launch each.

#include <algorithm>

#include "codegen/cuda/templates/templates.h"
#include "codegen/cuda/templates/threads.h"

namespace ingot::cuda {

bool emit_generic(TemplateContext& context) {
  const std::vector<Node>& stages = context.task.stages;
  // A launch takes 4 KB of parameters.
  constexpr size_t kMostInputs = 500;
  if (context.task.inputs.size() > kMostInputs ||
      std::any_of(stages.begin(), stages.end(),
                  [](const Node& stage) { return !stage.as<Compute>(); })) {
    return false;
  }
  KernelBuilder& builder = context.builder;
  for (size_t i = 0; i < stages.size(); ++i) {
    const Value& output = stages[i].output();
    const bool is_last = i + 1 == stages.size();
    if (!is_last) {
      const Value buffer = builder.shared_scratch("stage", output.dtype(), output.count());
      builder.give_storage(output,
                           [=, strides = row_major_strides(output.extents())](const Indices& at) {
                             return KernelBuilder::Location{buffer, flatten(at, strides)};
                           });
    }
    const std::vector<Axis>& axes = stages[i].as<Compute>()->axes;
    emit_grid_nest(context, is_last ? "" : "stage" + std::to_string(i) + "_",
                   nest_of(builder, stages[i], axes, indices_of(axes)));
  }
  return true;
}

}  // namespace ingot::cuda
