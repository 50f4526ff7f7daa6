// Scan and ArgSort, which treat each line along an axis on its own.

#include <algorithm>
#include <utility>

#include "codegen/cpu/templates/algorithms/algorithms.h"
#include "codegen/schedule/heap.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

/// The indices of the element at a position of the current line.
using Line = std::function<Indices(const Expr& position)>;

/// A phase that calls `body` for each line of `tensor`.
void for_each_line(TemplateContext& context, const Value& tensor, int axis,
                   const std::function<void(const Line&, const Expr& length)>& body) {
  KernelBuilder& builder = context.builder;
  const int64_t grain = context.chooser.choose("grain", {1 << 8, 1 << 16}, 1 << 12);
  Indices others = sizes_of(tensor.shape());
  const Expr length = std::exchange(others[axis], 1);
  const Expr lines = product_of(others);
  const int64_t per_item = std::max<int64_t>(
      std::min(grain / std::max<int64_t>(typical(length), 1), lines.range().high), 1);
  builder.parallel({ceil_div(lines, per_item)}, [&](const Indices& item) {
    const Expr first = item[0] * per_item;
    builder.loop("line", minimum(lines - first, per_item), [&](const Expr& number) {
      const Indices start = point_at(first + number, others);
      const Line line = [&](const Expr& position) {
        Indices indices = start;
        indices[axis] = position;
        return indices;
      };
      body(line, builder.let("length", length));
    });
  });
}

}  // namespace

bool emit_scan(TemplateContext& context) {
  const Node& node = context.task.stages.back();
  const auto* scan = node.as<Scan>();
  if (scan == nullptr) return false;
  KernelBuilder& builder = context.builder;
  const DType stored = scan->input.dtype();
  // One chain of operations is no slower in double, and a long one loses nothing.
  const DType type = is_float(stored) ? DType::Float64 : stored;
  for_each_line(context, scan->input, scan->axis, [&](const Line& line, const Expr& length) {
    const Expr total = builder.local("total", Expr(identity_of(scan->combiner, type)));
    builder.loop("position", length, [&](const Expr& position) {
      const Expr element = cast(type, builder.load(scan->input, line(position)));
      builder.assign(total, binary(scan->combiner, total, element));
      builder.store_element(node.output(), line(position), cast(stored, total));
    });
  });
  return true;
}

// A heap holds the k earliest elements so far, with the latest of them on top. Most elements then
// cost one comparison, and the whole takes O(n log k).
bool emit_arg_sort(TemplateContext& context) {
  const Node& node = context.task.stages.back();
  const auto* sort = node.as<ArgSort>();
  if (sort == nullptr) return false;
  KernelBuilder& builder = context.builder;
  const Dim& wanted = node.output().shape()[sort->axis];
  Heap heap(builder, wanted.bound);
  for_each_line(context, sort->input, sort->axis, [&](const Line& line, const Expr& length) {
    const auto entry_at = [&](const Expr& position) {
      const Expr key = ordering_key(builder.load(sort->input, line(position)));
      return Heap::Entry{builder.let("key", sort->descending ? unary(Op::Not, key) : key),
                         position};
    };
    const Expr kept = builder.let("kept", minimum(length, wanted.extent()));
    builder.loop("position", kept, [&](const Expr& slot) { heap.write(slot, entry_at(slot)); });
    heap.arrange(kept);
    builder.loop("later", select(gt(kept, 0), length - kept, 0), [&](const Expr& later) {
      const Heap::Entry entry = entry_at(kept + later);
      builder.when(lt(entry.key, heap.read(0).key), [&] { heap.replace(0, entry, kept); });
    });
    builder.loop("done", kept, [&](const Expr& done) {
      builder.store_element(node.output(), line(kept - 1 - done), heap.pop(kept - done).tag);
    });
  });
  return true;
}

}  // namespace ingot::cpu
