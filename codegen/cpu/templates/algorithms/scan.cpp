#include "codegen/cpu/templates/algorithms/algorithms.h"
#include "codegen/cpu/templates/algorithms/lines.h"
#include "codegen/schedule/nest.h"
#include "graph/ir/linear_form.h"

namespace ingot::cpu {
namespace {

// One whose elements lie side by side, other than that of the scan.
std::optional<int> dimension_to_vectorize(KernelBuilder& builder, const Scan& scan) {
  constexpr int64_t kShortestRow = 4;
  constexpr int64_t kLongestRow = 1 << 20;
  const std::vector<Axis> axes = make_axes("i", scan.input.shape());
  const Expr address = largest_address(builder.load(scan.input, indices_of(axes)));
  for (int d = 0; d < std::ssize(axes); ++d) {
    if (d != scan.axis && typical(axes[d]) >= kShortestRow && axes[d].bound() <= kLongestRow &&
        stride_along(address, axes[d].variable) == 1) {
      return d;
    }
  }
  return std::nullopt;
}

// Scans all the lines of a row at once, so that memory is read in order.
void emit_scan_of_rows(TemplateContext& context, const Scan& scan, const Value& output, int across,
                       const Expr& start) {
  KernelBuilder& builder = context.builder;
  const Axis column("column", scan.input.shape()[across]);
  const Value totals = builder.private_scratch("totals", start.dtype(), column.bound());
  const auto for_each_vector = [&](const std::function<void(const Lanes&)>& emit) {
    for_each_piece(builder, "column", column.extent, context.lanes_of(start.dtype()),
                   [&](const Expr& first, int64_t count) {
                     emit({column.variable, first, static_cast<int>(count)});
                   });
  };
  Indices sizes = sizes_of(scan.input.shape());
  sizes[across] = 1;
  for_each_line(context, sizes, scan.axis, [&](const Line& line, const Expr& length) {
    for_each_vector([&](const Lanes& lanes) {
      store_lanes(builder, totals, column.variable, lanes, vectorize(start, lanes));
    });
    builder.loop("position", length, [&](const Expr& position) {
      Indices at = line(position);
      at[across] = column.variable;
      const Expr element = cast(start.dtype(), builder.load(scan.input, at));
      const Expr next = binary(scan.combiner, totals({column.variable}), element);
      const KernelBuilder::Location to = builder.locate(output, at);
      for_each_vector([&](const Lanes& lanes) {
        const Expr total = builder.let("total", vectorize(next, lanes));
        store_lanes(builder, totals, column.variable, lanes, total);
        store_lanes(builder, to.buffer, to.index, lanes, cast(output.dtype(), total));
      });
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
  const Expr start(identity_of(scan->combiner, type));
  if (const auto across = dimension_to_vectorize(builder, *scan)) {
    emit_scan_of_rows(context, *scan, node.output(), *across, start);
    return true;
  }
  for_each_line(context, sizes_of(scan->input.shape()), scan->axis,
                [&](const Line& line, const Expr& length) {
                  const Expr total = builder.local("total", start);
                  builder.loop("position", length, [&](const Expr& position) {
                    const Expr element = cast(type, builder.load(scan->input, line(position)));
                    builder.assign(total, binary(scan->combiner, total, element));
                    builder.store_element(node.output(), line(position), cast(stored, total));
                  });
                });
  return true;
}

}  // namespace ingot::cpu
