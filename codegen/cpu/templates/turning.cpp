// Kernels have their lanes along the channels. Where a tensor lies otherwise, as a model's own
// inputs and outputs do, each lane is loaded or stored alone. Transposing the whole tensor is much
// cheaper.

#include <algorithm>
#include <utility>

#include "codegen/cpu/templates/nest_loops.h"
#include "codegen/cpu/templates/templates.h"
#include "graph/analysis/iteration_space.h"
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

// Of a load whose place depends on data: a dimension that a long axis of `compute` alone moves, and
// that lanes could run along. None if such a one is contiguous already.
std::optional<int> channels_of_gather(const Expr& load, const Indices& strides,
                                      const Compute& compute, int64_t lanes) {
  const Indices& indices = load.operands();
  std::optional<int> channels;
  for (int d = 0; d < std::ssize(indices); ++d) {
    const auto axis = std::ranges::find(compute.axes, indices[d], &Axis::variable);
    const auto moves = [&](const Expr& index) { return depends_on(index, indices[d]); };
    if (axis == compute.axes.end() || axis->bound() < lanes ||
        std::ranges::count_if(indices, moves) > 1) {
      continue;
    }
    if (strides[d] == Expr(1)) return std::nullopt;
    if (std::any_of(indices.begin() + d + 1, indices.end(), depends_on_data)) channels = d;
  }
  return channels;
}

// The inputs that are gathered from at least twice over, each with the dimension to put innermost.
std::map<size_t, int> find_gathered_inputs(const TemplateContext& context) {
  const Task& task = context.task;
  std::map<size_t, int> gathered;
  std::map<size_t, int64_t> reads;
  for (const Node& stage : task.stages) {
    const Compute& compute = *stage.as<Compute>();
    const Expr reduction = reduction_of(compute);
    const int64_t repeats = reduction.has_value() ? typical_points(reduction_axes(reduction)) : 1;
    for (const Expr& load : find_all(compute.body, Op::Load)) {
      const Value& input = load.source();
      const size_t position = std::ranges::find(task.inputs, input) - task.inputs.begin();
      if (position == task.inputs.size() || input.count() < kFewestElements) continue;
      const auto channels = channels_of_gather(load, task.strides.at(input), compute,
                                               context.lanes_of(input.dtype()));
      if (!channels) continue;
      reads[position] += typical_points(compute.axes) * repeats;
      if (reads[position] >= 2 * typical_count(input)) gathered[position] = *channels;
    }
  }
  return gathered;
}

}  // namespace

void turn_gathered_inputs(TemplateContext& context) {
  const std::map<size_t, int> gathered = find_gathered_inputs(context);
  if (gathered.empty() || !context.chooser.choose_flag("turn_input", true)) return;
  KernelBuilder& builder = context.builder;
  for (const auto& [position, channels] : gathered) {
    const Value& input = context.task.inputs[position];
    Indices sizes = sizes_of(input.shape());
    const Expr count = std::exchange(sizes[channels], 1);
    Indices strides = dense_strides(sizes);
    for (Expr& stride : strides) stride = stride * count;
    strides[channels] = 1;
    const Value buffer = builder.shared_scratch("turned", input.dtype(), input.count());
    const std::vector<Axis> axes = make_axes("i", input.shape());
    emit_parallel_nest(context, {axes, buffer, offset_at(indices_of(axes), strides),
                                 builder.load(input, indices_of(axes))});
    builder.give_storage(input, [=](const Indices& at) {
      return KernelBuilder::Location{buffer, offset_at(at, strides)};
    });
  }
}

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
