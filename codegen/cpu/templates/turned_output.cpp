// A register tile has its lanes along the channels. Where the output lies otherwise, as a model's
// own do, storing a tile scatters every lane. Transposing whole blocks afterwards is much cheaper.

#include "codegen/cpu/templates/nest_loops.h"
#include "codegen/cpu/templates/templates.h"
#include "graph/ir/linear_form.h"
#include "graph/tasks/layout.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kFewestElements = 1 << 13;

bool is_scattered(TemplateContext& context, const TiledReduction& anchor, const Value& output) {
  const int64_t lanes = context.lanes_of(output.dtype());
  if (!symbols_of(context.task).empty() || output.count() < kFewestElements ||
      anchor.column.bound() < lanes || anchor.rows.empty() || anchor.rows.back().bound() < lanes) {
    return false;
  }
  const Expr index = context.builder.locate(output, anchor.output_index).index;
  return stride_along(index, anchor.column.variable) != 1 &&
         stride_along(index, anchor.rows.back().variable) == 1;
}

}  // namespace

void with_turned_output(TemplateContext& context, const std::function<void()>& emit_anchor) {
  KernelBuilder& builder = context.builder;
  const TiledReduction& anchor = *anchor_of(context.task.structure);
  const Value& output = context.task.outputs()[0];
  if (!is_scattered(context, anchor, output) ||
      context.chooser.choose("turn_output", {0, 1}, 1) == 0) {
    emit_anchor();
    return;
  }
  const std::vector<Axis> axes = make_axes("i", output.shape());
  const KernelBuilder::Location to = builder.locate(output, indices_of(axes));
  const Value buffer = builder.shared_scratch("unturned", output.dtype(), output.count());
  builder.give_storage(output, [=, strides = layout_of_anchor(anchor, output)](const Indices& at) {
    return KernelBuilder::Location{buffer, offset_at(at, strides)};
  });
  emit_anchor();
  emit_parallel_nest(context, {axes, to.buffer, to.index, builder.load(output, indices_of(axes))});
}

}  // namespace ingot::cpu
