#include "codegen/schedule/weight_packing.h"

#include <cstring>

#include "codegen/cpu/templates/nest.h"
#include "graph/analysis/iteration_space.h"
#include "graph/interpreter/interpreter.h"
#include "graph/ir/linear_form.h"

namespace ingot {
namespace {

LinearForm offset_of(const Expr& load) {
  return LinearForm(flatten(load.operands(), row_major_strides(load.source().extents())));
}

struct PanelOffsets {
  std::vector<int64_t> batch;
  std::vector<int64_t> depth;
  /// For each position of each panel.
  std::vector<int64_t> columns;
  size_t width = 0;
};

template <size_t Bytes>
void gather_panels(const std::byte* source, const PanelOffsets& offsets, std::byte* packed) {
  for (const int64_t batch : offsets.batch) {
    for (size_t panel = 0; panel < offsets.columns.size(); panel += offsets.width) {
      for (const int64_t depth : offsets.depth) {
        for (size_t j = panel; j < panel + offsets.width; ++j, packed += Bytes) {
          std::memcpy(packed, source + (batch + depth + offsets.columns[j]) * Bytes, Bytes);
        }
      }
    }
  }
}

Tensor gather(const Tensor& source, const PanelOffsets& offsets) {
  Tensor packed(source.dtype(), {std::ssize(offsets.batch) * std::ssize(offsets.depth) *
                                 std::ssize(offsets.columns)});
  const int64_t bytes = size_of(source.dtype());
  const auto copy = bytes == 8   ? gather_panels<8>
                    : bytes == 4 ? gather_panels<4>
                    : bytes == 2 ? gather_panels<2>
                                 : gather_panels<1>;
  copy(source.bytes().data(), offsets, packed.bytes().data());
  return packed;
}

Value pack_constant(const TemplateContext& context, const Contraction& contraction,
                    const ColumnPanels& panels, int64_t count) {
  const DType type = contraction.reduction.dtype();
  const auto pack = [=, weight = contraction.weight, batch = contraction.batch,
                     depth = contraction.depth, column = contraction.column](const Tensor& data) {
    PanelOffsets offsets{element_offsets(weight, batch), element_offsets(weight, depth),
                         panels.columns_by_position(), static_cast<size_t>(panels.width())};
    const std::vector<int64_t> by_column = element_offsets(weight, {column});
    const int64_t first = first_offset(weight);
    for (int64_t& position : offsets.columns) position = first + by_column[position];

    return gather(converted(data, type), offsets);
  };
  return context.builder.packed_input(contraction.weight.source(), type, count, pack);
}

}  // namespace

std::vector<int64_t> element_offsets(const Expr& load, const std::vector<Axis>& axes) {
  const LinearForm offset = offset_of(load);
  std::vector<int64_t> offsets = {0};
  for (const Axis& axis : axes) {
    const int64_t stride = offset.factor_of(axis.variable);
    std::vector<int64_t> inner;
    for (const int64_t outer : offsets) {
      for (int64_t i = 0; i < axis.bound(); ++i) inner.push_back(outer + i * stride);
    }
    offsets = std::move(inner);
  }
  return offsets;
}

int64_t first_offset(const Expr& load) { return offset_of(load).constant(); }

Tensor converted(const Tensor& tensor, DType type) {
  if (tensor.dtype() == type) return tensor;
  const Value source("source", tensor);
  const std::vector<Axis> axes = make_axes("i", source.shape());
  return evaluate_constant_node({Compute{axes, cast(type, source(indices_of(axes)))},
                                 {Value("converted", type, source.shape())},
                                 {}})[0];
}

Value pack_weights(const TemplateContext& context, const Contraction& contraction,
                   const ColumnPanels& panels) {
  const Axis panel("panel", panels.count());
  const Axis vector("vector", panels.vectors);
  const Axis lane("lane", panels.lanes);
  std::vector<Axis> axes = contraction.batch;
  axes.push_back(panel);
  axes.insert(axes.end(), contraction.depth.begin(), contraction.depth.end());
  axes.insert(axes.end(), {vector, lane});
  if (contraction.weight.source().is_constant()) {
    return pack_constant(context, contraction, panels, count_points(axes));
  }

  KernelBuilder& builder = context.builder;
  const DType type = contraction.reduction.dtype();
  const Value packed = builder.shared_scratch("panels", type, count_points(axes));
  const Expr column = panels.first_column(panel.index() * panels.vectors + vector.index()) +
                      minimum(lane.index(), panels.used_lanes - 1);
  const Expr weight = substitute(contraction.weight, {{contraction.column.variable, column}});
  emit_parallel_nest(context, {axes, packed, position_in(axes), cast(type, builder.lower(weight))});
  return packed;
}

Expr with_channels_last(KernelBuilder& builder, const Expr& term, const Window& window) {
  return rewrite(term, [&](const Expr& load) {
    if (load.op() != Op::Load || !load.source().is_constant() || !offset_of(load).is_affine() ||
        !depends_on(load, window.column.variable)) {
      return load;
    }
    std::vector<Axis> axes = window.batch;
    axes.insert(axes.end(), window.depth.begin(), window.depth.end());
    std::erase_if(axes, [&](const Axis& axis) { return !depends_on(load, axis.variable); });
    const auto pack = [load, axes, column = window.column](const Tensor& data) {
      return gather(data, {{first_offset(load)},
                           element_offsets(load, axes),
                           element_offsets(load, {column}),
                           static_cast<size_t>(column.bound())});
    };
    axes.push_back(window.column);
    const Value packed =
        builder.packed_input(load.source(), load.dtype(), count_points(axes), pack);
    return packed({position_in(axes)});
  });
}

}  // namespace ingot
