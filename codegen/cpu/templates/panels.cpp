#include "codegen/cpu/templates/panels.h"

#include <algorithm>
#include <bit>

#include "codegen/cpu/templates/block_weights.h"
#include "codegen/cpu/templates/nest_loops.h"
#include "codegen/schedule/weight_packing.h"
#include "graph/analysis/iteration_space.h"
#include "support/arithmetic.h"

namespace ingot::cpu {

ColumnPanels::ColumnPanels(const Dim& dim, int register_lanes, int vectors)
    : size(dim.extent()),
      columns(typical(dim)),
      vectors(vectors),
      lanes(
          static_cast<int>(std::min<uint64_t>(register_lanes, std::bit_ceil<uint64_t>(dim.bound)))),
      used_lanes(dim.is_static() ? static_cast<int>(std::min<int64_t>(lanes, columns)) : lanes) {}

int64_t ColumnPanels::count() const { return ceil_div(columns, width()); }

Expr ColumnPanels::first_column(const Expr& vector) const {
  return size.has_symbols() ? vector * lanes : block_start(vector, used_lanes, columns);
}

Expr ColumnPanels::column_at(const Expr& panel, const Expr& vector, const Expr& lane) const {
  return first_column(panel * vectors + vector) + minimum(lane, used_lanes - 1);
}

PackedWeights::PackedWeights(const TemplateContext& context, const MicroKernel& micro_kernel,
                             const Contraction& contraction, const std::vector<Axis>& depth,
                             const ColumnPanels& tiles) {
  KernelBuilder& builder = context.builder;
  ColumnPanels panels = tiles;
  panels.vectors = static_cast<int>(context.shared_or("panel_vectors", tiles.vectors));
  builder.note_packing("panel_vectors", panels.vectors);
  const Axis& grouped = depth.back();
  const Axis member("member", micro_kernel.depth_group);
  const Axis group("group", Dim::of(ceil_div(grouped.extent, member.bound())));
  std::vector<Axis> order = packed_depth_order(context, depth, contraction.depth);
  *std::ranges::find(order, grouped.variable, &Axis::variable) = group;
  step_ = substitute(dense_position_in(order),
                     {{group.variable, floor_div(grouped.variable, member.bound())}});
  steps_ = product_of(sizes_of(order));
  panels_ = panels.true_count();
  vectors_ = panels.vectors;
  vector_size_ = panels.lanes * member.bound();
  needs_clamp_ = le(tiles.true_count() * tiles.vectors, panels_ * vectors_) != boolean(true);

  const Axis panel("panel", Dim::of(panels_));
  const Axis vector("vector", vectors_);
  const Axis lane("lane", panels.lanes);
  std::vector<Axis> axes = contraction.batch;
  axes.push_back(panel);
  axes.insert(axes.end(), order.begin(), order.end());
  axes.insert(axes.end(), {vector, lane, member});
  const Expr column = panels.column_at(panel.index(), vector.index(), lane.index());
  const Expr k = group.index() * member.bound() + member.index();
  const Expr weight = substitute(contraction.weight,
                                 {{contraction.column.variable, column}, {grouped.variable, k}});
  const DType type = micro_kernel.weight_type;
  const auto or_zero = [&](const Expr& value) {
    return guard(lt(k, grouped.extent) & lt(column, contraction.column.extent), value,
                 literal(type, 0));
  };
  if (const Value& source = contraction.weight.source();
      source.is_constant() && are_static(axes) && contraction.column.is_static() &&
      grouped.is_static() && !weight.has_symbols()) {
    buffer_ = builder.packed_input(source, rearranged(axes, or_zero(converted(weight, type))));
    return;
  }
  buffer_ = builder.shared_scratch("panels", type, count_points(axes));
  emit_parallel_nest(context, {axes, buffer_, dense_position_in(axes),
                               or_zero(cast(type, builder.lower(weight)))});
}

PackedWeights::PackedWeights(KernelBuilder& builder, const BlockWeights& blocks,
                             const ColumnPanels& panels)
    : buffer_(builder.private_scratch("panel", DType::Float32, blocks.depth() * panels.width())),
      blocks_(&blocks),
      step_(blocks.position()),
      steps_(blocks.depth()),
      panels_(1),
      vectors_(panels.vectors),
      vector_size_(panels.lanes) {}

void PackedWeights::prepare(KernelBuilder& builder, const Expr& panel) const {
  if (blocks_ == nullptr) return;
  builder.loop("vector", vectors_, [&](const Expr& vector) {
    blocks_->unpack(panel * vectors_ + vector, [&](const Expr& k, const Expr& weights) {
      builder.store(buffer_, k * step_size() + vector * vector_size_, weights);
    });
  });
}

Expr PackedWeights::load(const Expr& batch_number, const Expr& vector, const Expr& step) const {
  const Expr stored = needs_clamp_ ? minimum(vector, panels_ * vectors_ - 1) : vector;
  const Expr panel =
      blocks_ != nullptr ? Expr(0) : batch_number * panels_ + floor_div(stored, vectors_);
  return buffer_(
      {panel * panel_size() + step * step_size() + floor_mod(stored, vectors_) * vector_size_});
}

}  // namespace ingot::cpu
