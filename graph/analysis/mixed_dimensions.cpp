#include "graph/analysis/mixed_dimensions.h"

#include <algorithm>

#include "graph/analysis/patterns.h"
#include "graph/ir/linear_form.h"
#include "graph/ir/traverse.h"

namespace ingot {

MixedDimensions::MixedDimensions(const Block& block) {
  add(block);
  for (const Dimension& dimension : std::set(summed_)) summed_.insert(representative(dimension));
}

bool MixedDimensions::contains(const Value& value, int dimension) const {
  return summed_.contains(representative({value.id(), dimension}));
}

void MixedDimensions::add(const Block& block) {
  for (const Node& node : block.nodes) {
    for (const Block* inner : blocks_of(node)) add(*inner);
    if (const auto* compute = node.as<Compute>()) add(*compute, node.output());
    const auto* concat = node.as<Concat>();
    for (int d = 0; concat != nullptr && d < node.output().rank(); ++d) {
      for (const Value& piece : concat->pieces) {
        if (d != concat->axis) unite({piece.id(), d}, {node.output().id(), d});
      }
    }
  }
}

void MixedDimensions::add(const Compute& compute, const Value& output) {
  // A plain sum, such as a loss over the batch, says nothing about the rest of the model.
  const bool is_anchor = !std::holds_alternative<Miss>(match_anchor(compute));
  const std::vector<Axis> depth =
      is_anchor ? reduction_axes(reduction_of(compute)) : std::vector<Axis>();
  for (const Expr& load : find_all(compute.body, Op::Load)) {
    for (int d = 0; !load.source().is_constant() && d < load.source().rank(); ++d) {
      const Dimension read{load.source().id(), d};
      const LinearForm index(load.operand(d));
      const auto moves = [&](const Axis& axis) { return index.factor_of(axis.variable) != 0; };
      // Several output axes in one index, or a division, mean a reshape that may hide a batch.
      const auto along = std::ranges::find_if(compute.axes, moves);
      if (!index.is_affine() || std::ranges::count_if(compute.axes, moves) > 1) continue;
      if (std::ranges::any_of(depth, moves)) summed_.insert(read);
      if (along != compute.axes.end()) unite(read, {output.id(), along - compute.axes.begin()});
    }
  }
}

void MixedDimensions::unite(Dimension a, Dimension b) {
  a = representative(a);
  b = representative(b);
  if (a != b) parents_[b] = a;
}

MixedDimensions::Dimension MixedDimensions::representative(Dimension dimension) const {
  Dimension root = dimension;
  while (parents_.contains(root)) root = parents_[root];
  while (dimension != root) dimension = std::exchange(parents_[dimension], root);
  return root;
}

}  // namespace ingot
