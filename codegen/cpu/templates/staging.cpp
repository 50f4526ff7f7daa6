#include "codegen/cpu/templates/staging.h"

#include <algorithm>

#include "codegen/cpu/templates/nest_plan.h"
#include "graph/analysis/iteration_space.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

// A dimension of the copy.
struct Coordinate {
  Axis axis;
  /// Where the kernel reads it, in the ranges' variables.
  Expr read;
  double source_stride = 0;
};

// What a block reads, and each such element once.
struct Footprint {
  std::vector<Coordinate> coordinates;
  Expr value;
};

Footprint footprint_of(KernelBuilder& builder, const Expr& data,
                       const std::vector<WindowAxis>& window_axes,
                       const std::vector<AxisRange>& ranges) {
  std::vector<AxisRange> plain = ranges;
  const auto find = [&](const Axis& axis) {
    return std::find_if(plain.begin(), plain.end(),
                        [&](const AxisRange& range) { return range.variable == axis.variable; });
  };
  std::vector<Coordinate> coordinates;
  Indices index = data.operands();
  for (const WindowAxis& window_axis : window_axes) {
    if (find(window_axis.position) == plain.end()) continue;
    const AxisRange positions = *find(window_axis.position);
    const Axis span("span", (positions.extent - 1) * window_axis.stride +
                                (window_axis.tap.bound() - 1) * window_axis.dilation + 1);
    index[window_axis.dimension] =
        positions.start * window_axis.stride + window_axis.offset + span.variable;
    coordinates.push_back({span, window_axis.position.variable * window_axis.stride +
                                     window_axis.tap.variable * window_axis.dilation});
    plain.erase(find(window_axis.position));
    plain.erase(find(window_axis.tap));
  }
  Substitution placed;
  for (const AxisRange& range : plain) {
    if (!depends_on(data, range.variable)) continue;
    const Axis axis("copy", range.extent);
    placed.emplace(range.variable, range.start + axis.index());
    coordinates.push_back({axis, range.variable});
  }
  return {coordinates, builder.lower(substitute(data.source()(index), placed))};
}

}  // namespace

Expr source_address(KernelBuilder& builder, const Expr& data) {
  return largest_address(builder.lower(data));
}

Expr stage_block(const TemplateContext& context, const Expr& data, DType type,
                 const std::vector<WindowAxis>& window_axes, const std::vector<AxisRange>& ranges,
                 const Expr& innermost) {
  auto [coordinates, value] = footprint_of(context.builder, data, window_axes, ranges);

  const Expr address = largest_address(value);
  for (Coordinate& coordinate : coordinates) {
    coordinate.source_stride =
        coordinate.read == innermost ? -1 : mean_stride(address, coordinate.axis);
  }
  std::stable_sort(coordinates.begin(), coordinates.end(),
                   [](const auto& a, const auto& b) { return a.source_stride > b.source_stride; });
  std::vector<Axis> axes;
  Indices reads;
  for (const Coordinate& coordinate : coordinates) {
    axes.push_back(coordinate.axis);
    reads.push_back(coordinate.axis.bound() > 1 ? coordinate.read : 0);
  }
  const Extents strides = row_major_strides(bounds_of(axes));
  const Value buffer = context.builder.private_scratch("block", type, count_points(axes));
  emit_nest(context, {axes, buffer, flatten(indices_of(axes), strides), cast(type, value)});
  return buffer({flatten(reads, strides)});
}

Expr block_in_place(KernelBuilder& builder, const Expr& data,
                    const std::vector<AxisRange>& ranges) {
  Substitution from_start;
  for (const AxisRange& range : ranges) {
    from_start.emplace(range.variable, range.start + range.variable);
  }
  return substitute(builder.lower(data), from_start);
}

void announce_block(const TemplateContext& context, const Expr& data,
                    const std::vector<WindowAxis>& window_axes,
                    const std::vector<AxisRange>& ranges, Lookahead& ahead) {
  const Footprint footprint = footprint_of(context.builder, data, window_axes, ranges);
  std::vector<Axis> axes;
  for (const Coordinate& coordinate : footprint.coordinates) axes.push_back(coordinate.axis);
  ahead.add(axes, footprint.value);
}

}  // namespace ingot::cpu
