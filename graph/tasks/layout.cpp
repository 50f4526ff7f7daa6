#include "graph/tasks/layout.h"

#include <algorithm>
#include <numeric>

#include "graph/analysis/iteration_space.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

// Dense strides that order the dimensions as `ranks` does: the smallest innermost.
Indices strides_ordered_by(const Shape& shape, const std::vector<double>& ranks) {
  std::vector<size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return ranks[a] < ranks[b]; });
  Indices strides(shape.size());
  Expr stride = 1;
  for (const size_t d : order) {
    strides[d] = stride;
    if (shape[d].bound > 0) stride = stride * shape[d].extent();
  }
  return strides;
}

Indices layout_of_compute(const Compute& compute, const Value& output, const Layouts& layouts) {
  Indices best = dense_strides(sizes_of(output.shape()));
  int64_t largest = 0;
  for (const Expr& load : find_all(compute.body, Op::Load)) {
    if (load.source().is_constant() || load.source().count() <= largest) continue;
    const Expr address = offset_at(load.operands(), strides_in(layouts, load.source()));
    std::vector<double> ranks;
    bool orders_all = true;
    for (const Axis& axis : compute.axes) {
      ranks.push_back(mean_stride(address, axis));
      orders_all = orders_all && (ranks.back() > 0 || axis.bound() <= 1);
    }
    if (!orders_all) continue;
    best = strides_ordered_by(output.shape(), ranks);
    largest = load.source().count();
  }
  return best;
}

Indices layout_of_concat(const Concat& concat, const Value& output, const Layouts& layouts) {
  // A piece that is one element thick says nothing about where the joined axis goes.
  const auto weight = [&](const Value& piece) {
    return piece.is_constant() || piece.extents()[concat.axis] <= 1 ? 0 : piece.count();
  };
  const Value& piece =
      *std::max_element(concat.pieces.begin(), concat.pieces.end(),
                        [&](const Value& a, const Value& b) { return weight(a) < weight(b); });
  if (weight(piece) == 0) return dense_strides(sizes_of(output.shape()));
  std::vector<double> ranks;
  for (const Expr& stride : strides_in(layouts, piece)) {
    ranks.push_back(static_cast<double>(typical(at_ordering_sizes(stride))));
  }
  return strides_ordered_by(output.shape(), ranks);
}

}  // namespace

Indices strides_in(const Layouts& layouts, const Value& value) {
  const auto found = layouts.find(value);
  return found == layouts.end() ? dense_strides(sizes_of(value.shape())) : found->second;
}

Indices layout_of_anchor(const TiledReduction& anchor, const Value& output) {
  std::vector<double> ranks;
  for (const Expr& index : anchor.output_index) {
    ranks.push_back(depends_on(index, anchor.column.variable) ? 0 : 1);
  }
  return strides_ordered_by(output.shape(), ranks);
}

void choose_layouts(const std::vector<NodeGroup>& groups,
                    const std::unordered_set<Value>& row_major, Layouts& layouts) {
  for (const NodeGroup& group : groups) {
    for (const Node& node : group.stages) {
      const Value& output = node.output();
      if (row_major.contains(output)) continue;
      const TiledReduction* anchor = anchor_of(group.structure);
      if (anchor != nullptr && &node == &group.stages.back()) {
        layouts[output] = layout_of_anchor(*anchor, output);
      } else if (const auto* compute = node.as<Compute>()) {
        layouts[output] = layout_of_compute(*compute, output, layouts);
      } else if (const auto* concat = node.as<Concat>()) {
        layouts[output] = layout_of_concat(*concat, output, layouts);
      }
    }
  }
}

}  // namespace ingot
