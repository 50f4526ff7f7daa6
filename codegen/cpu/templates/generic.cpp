#include <algorithm>

#include "codegen/cpu/templates/nest_loops.h"
#include "codegen/cpu/templates/templates.h"

namespace ingot::cpu {

bool emit_generic(TemplateContext& context) {
  const std::vector<Node>& stages = context.task.stages;
  if (!std::all_of(stages.begin(), stages.end(),
                   [](const Node& stage) { return stage.as<Compute>() != nullptr; })) {
    return false;
  }
  turn_gathered_inputs(context);
  KernelBuilder& builder = context.builder;
  NestSchedule schedule;
  schedule.unroll = context.chooser.choose("unroll", {1, 2, 4, 8}, schedule.unroll);
  schedule.grain = context.chooser.choose("grain", {1 << 12, 1 << 14, 1 << 18}, schedule.grain);

  for (const Node& stage : stages) {
    const Value& output = stage.output();
    if (&stage != &stages.back()) {
      const Value buffer = builder.shared_scratch("stage", output.dtype(), output.count());
      builder.give_storage(output, [=](const Indices& indices) {
        return KernelBuilder::Location{buffer,
                                       offset_at(indices, dense_strides(sizes_of(output.shape())))};
      });
    }
    const std::vector<Axis>& axes = stage.as<Compute>()->axes;
    emit_parallel_nest(context, nest_of(builder, stage, axes, indices_of(axes)), schedule);
  }
  return true;
}

}  // namespace ingot::cpu
