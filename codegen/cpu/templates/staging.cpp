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
    const int64_t reach = (window_axis.tap.bound() - 1) * window_axis.dilation + 1;
    const Axis span("span", Dim::of((positions.extent.extent() - 1) * window_axis.stride + reach));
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

// The conversion goes inside any padding, so that a copy can decide that once for a whole row.
Expr converted_element(DType type, const Expr& value) {
  if (value.op() != Op::Guard) return cast(type, value);
  return guard(value.operand(0), converted_element(type, value.operand(1)),
               converted_element(type, value.operand(2)));
}

}  // namespace

Expr source_address(KernelBuilder& builder, const Expr& data) {
  return largest_address(builder.lower(data));
}

Expr packed_word(int count, const std::function<Expr(int)>& element) {
  const DType bits = count == 2 ? DType::UInt16 : DType::UInt8;
  Expr word;
  for (int i = 0; i < count; ++i) {
    const Expr part = cast(DType::UInt32, bitcast(bits, element(i)));
    word = i == 0 ? part : word | binary(Op::Shl, part, 32 / count * i);
  }
  return word;
}

Expr stage_block(const TemplateContext& context, const Expr& data, DType type,
                 const std::vector<WindowAxis>& window_axes, const std::vector<AxisRange>& ranges,
                 const Grouping& grouping) {
  KernelBuilder& builder = context.builder;
  auto [coordinates, value] = footprint_of(builder, data, window_axes, ranges);

  const Expr address = largest_address(value);
  for (Coordinate& coordinate : coordinates) {
    const bool goes_last =
        grouping.variable.has_value() && depends_on(coordinate.read, grouping.variable);
    coordinate.source_stride = goes_last ? -1 : mean_stride(address, coordinate.axis);
  }
  std::stable_sort(coordinates.begin(), coordinates.end(),
                   [](const auto& a, const auto& b) { return a.source_stride > b.source_stride; });
  std::vector<Axis> axes;
  Indices reads;
  for (const Coordinate& coordinate : coordinates) {
    axes.push_back(coordinate.axis);
    reads.push_back(coordinate.axis.bound() > 1 ? coordinate.read : 0);
  }

  Expr element = converted_element(type, value);
  const bool has_groups = grouping.size > 1 && coordinates.back().read == grouping.variable;
  const bool gathers = has_groups && mean_stride(address, axes.back()) != 1;
  if (has_groups && (gathers || is_float(type))) {
    const Axis grouped = axes.back();
    axes.back() = Axis("copy", Dim::of(round_up(grouped.extent, grouping.size)));
    const Expr k = axes.back().variable;
    element = guard(lt(k, grouped.extent), substitute(element, {{grouped.variable, k}}),
                    literal(type, 0));
  }
  const Value buffer =
      builder.private_scratch("block", type, count_points(axes) + grouping.size - 1);
  const Expr read = buffer({flatten(reads, row_major_strides(bounds_of(axes)))});
  if (!gathers) {
    emit_nest(context, {axes, buffer, position_in(axes), element});
    return read;
  }
  const Axis grouped = axes.back();
  const auto per_word = static_cast<int>(size_of(DType::UInt32) / size_of(type));
  axes.back() = Axis("word", Dim::of(floor_div(grouped.extent, per_word)));
  const Expr word = packed_word(per_word, [&](int i) {
    return substitute(element, {{grouped.variable, axes.back().index() * per_word + i}});
  });
  emit_nest(context, {axes, builder.view_as(buffer, DType::UInt32), position_in(axes), word});
  return read;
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
