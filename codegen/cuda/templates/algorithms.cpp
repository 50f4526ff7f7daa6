// Scatter, Scan and ArgSort, where they have little serial work.

#include <algorithm>

#include "codegen/cuda/templates/templates.h"
#include "codegen/cuda/templates/threads.h"
#include "codegen/schedule/heap.h"
#include "graph/analysis/iteration_space.h"

namespace ingot::cuda {
namespace {

// Beyond these, the host is done sooner, copies included.
constexpr int64_t kLongestSerialScatter = 512;
constexpr int64_t kLongestScan = 4096;
constexpr int64_t kLongestSort = 32768;

Expr true_extent(KernelBuilder& builder, const Value& tensor, int dimension) {
  return builder.lower(tensor.shape()[dimension].extent());
}

// A thread for each point of `extents` that is within the true sizes of `tensor`.
void for_each_element(TemplateContext& context, const Value& tensor, const Extents& extents,
                      const KernelBuilder::EmitAtPoint& body) {
  for_each_thread(context, "threads", extents, [&](const Indices& point) {
    Expr exists = boolean(true);
    for (int d = 0; d < tensor.rank(); ++d)
      exists = exists & lt(point[d], true_extent(context.builder, tensor, d));
    context.builder.when(exists, [&] { body(point); });
  });
}

Indices moved_to(Indices point, int axis, const Expr& position) {
  point[axis] = position;
  return point;
}

}  // namespace

bool emit_scatter(TemplateContext& context) {
  const Node& node = context.task.stages.back();
  const auto* scatter = node.as<Scatter>();
  if (scatter == nullptr) return false;
  // Points that differ in an axis that is itself an index never reach the same element.
  std::vector<Axis> parallel;
  std::vector<Axis> serial;
  for (const Axis& axis : scatter->axes) {
    const bool is_index =
        std::count(scatter->indices.begin(), scatter->indices.end(), axis.variable) > 0;
    (is_index && axis.is_static() ? parallel : serial).push_back(axis);
  }
  if (count_points(serial) > kLongestSerialScatter) return false;

  KernelBuilder& builder = context.builder;
  const Value& output = node.output();
  const std::vector<Axis> all = make_axes("i", output.shape());
  const KernelBuilder::Location copy = builder.locate(output, indices_of(all));
  emit_grid_nest(context, "copy_",
                 {all, copy.buffer, copy.index, builder.load(scatter->base, indices_of(all))});

  for_each_thread(context, "threads", bounds_of(parallel), [&](const Indices& own) {
    builder.loops(serial, [&](const Indices& rest) {
      const auto here = [&](const Expr& expr) {
        return substitute(substitute(builder.lower(expr), parallel, own), serial, rest);
      };
      builder.when(here(scatter->condition), [&] {
        Indices indices;
        for (const Expr& index : scatter->indices)
          indices.push_back(builder.let("at", here(index)));
        Substitution current;
        if (scatter->current.has_value())
          current.emplace(scatter->current, builder.load(output, indices));
        builder.store_element(output, indices, substitute(here(scatter->update), current));
      });
    });
  });
  return true;
}

bool emit_scan(TemplateContext& context) {
  const Node& node = context.task.stages.back();
  const auto* scan = node.as<Scan>();
  if (scan == nullptr || scan->input.extents()[scan->axis] > kLongestScan) return false;
  KernelBuilder& builder = context.builder;
  const Value& input = scan->input;
  const DType type = is_float(input.dtype()) ? DType::Float64 : input.dtype();
  Extents lines = input.extents();
  lines[scan->axis] = 1;
  for_each_element(context, input, lines, [&](const Indices& start) {
    const Expr total = builder.local("total", Expr(identity_of(scan->combiner, type)));
    builder.loop("position", true_extent(builder, input, scan->axis), [&](const Expr& position) {
      const Indices at = moved_to(start, scan->axis, position);
      builder.assign(total, binary(scan->combiner, total, cast(type, builder.load(input, at))));
      builder.store_element(node.output(), at, cast(input.dtype(), total));
    });
  });
  return true;
}

// Each element counts those that come before it. That is quadratic, but all of it is parallel.
bool emit_arg_sort(TemplateContext& context) {
  const Node& node = context.task.stages.back();
  const auto* sort = node.as<ArgSort>();
  if (sort == nullptr || sort->input.extents()[sort->axis] > kLongestSort) return false;
  KernelBuilder& builder = context.builder;
  const Value& input = sort->input;
  for_each_element(context, input, input.extents(), [&](const Indices& at) {
    const auto key_at = [&](const Expr& position) {
      const Expr key = ordering_key(builder.load(input, moved_to(at, sort->axis, position)));
      return builder.let("key", sort->descending ? !key : key);
    };
    const Expr own_position = builder.let("position", at[sort->axis]);
    const Expr own = key_at(own_position);
    const Expr rank = builder.local("rank", integer_literal(DType::Int32, 0));
    builder.loop("other", true_extent(builder, input, sort->axis), [&](const Expr& position) {
      const Expr key = key_at(position);
      builder.assign(rank, rank + cast(DType::Int32,
                                       lt(key, own) | (eq(key, own) & lt(position, own_position))));
    });
    const Expr place = cast(DType::Int64, rank);
    builder.when(lt(place, true_extent(builder, node.output(), sort->axis)), [&] {
      builder.store_element(node.output(), moved_to(at, sort->axis, place), own_position);
    });
  });
  return true;
}

}  // namespace ingot::cuda
