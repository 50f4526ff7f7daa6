#include "graph/precision/quantizer/layers.h"

#include <algorithm>
#include <variant>

#include "graph/analysis/iteration_space.h"
#include "graph/analysis/patterns.h"
#include "graph/interpreter/recipes.h"
#include "graph/ir/traverse.h"
#include "support/hash.h"

namespace ingot {
namespace {

// Products of bytes that int32 is sure to hold the sum of.
constexpr int64_t kDeepestSum = int64_t{1} << 16;

bool is_axis_of(const Expr& variable, const std::vector<Axis>& axes) {
  return std::ranges::any_of(axes, [&](const Axis& axis) { return axis.variable == variable; });
}

bool moves_along(const Expr& expr, const std::vector<Axis>& axes) {
  return std::ranges::any_of(axes,
                             [&](const Axis& axis) { return depends_on(expr, axis.variable); });
}

std::vector<Axis> joined(std::vector<Axis> first, const std::vector<Axis>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::optional<int> find_channel_dimension(const Layer& layer) {
  const std::vector<Axis> known = joined(layer.columns, layer.depth);
  const Extents& extents = layer.data.source().extents();
  std::optional<int> longest;
  for (int d = 0; d < std::ssize(extents); ++d) {
    const std::vector<Expr> variables = find_all(layer.data.operand(d), Op::Var);
    const bool is_known =
        std::ranges::all_of(variables, [&](const Expr& used) { return is_axis_of(used, known); });
    if (is_known && !variables.empty() && (!longest || extents[d] > extents[*longest])) longest = d;
  }
  return longest;
}

std::optional<int> find_row_rank(const Layer& layer) {
  const Indices& index = layer.data.operands();
  const Extents& extents = layer.data.source().extents();
  const auto first_summed =
      std::ranges::find_if(index, [&](const Expr& i) { return moves_along(i, layer.depth); });
  const auto rank = static_cast<int>(first_summed - index.begin());
  if (first_summed == index.end() || moves_along(layer.data, layer.columns)) return std::nullopt;
  for (size_t d = rank; d < index.size(); ++d) {
    const bool is_whole =
        is_axis_of(index[d], layer.depth) && index[d].range().high + 1 == extents[d];
    if (!is_whole && extents[d] > 1) return std::nullopt;
  }
  return rank;
}

// The reduction of `node`, if that is a sum of products of two floats that it loads.
Expr sum_of_products_in(const Node& node) {
  const auto* compute = node.as<Compute>();
  Expr sum = compute != nullptr ? reduction_of(*compute) : Expr();
  if (!sum.has_value() || sum.combiner() != Op::Add || sum.operand(0).op() != Op::Mul) return {};
  const std::vector<Expr>& factors = sum.operand(0).operands();
  const auto is_float_load = [](const Expr& factor) {
    return without_cast(factor).op() == Op::Load && is_float(without_cast(factor).dtype());
  };
  return factors[0] != factors[1] && std::ranges::all_of(factors, is_float_load) ? sum : Expr();
}

int64_t count_multiply_adds(const Node& node, const Expr& sum) {
  return node.output().count() * count_points(reduction_axes(sum));
}

std::variant<Layer, std::string_view> match_layer(const Node& node, size_t position,
                                                  const Expr& sum) {
  const Compute& compute = *node.as<Compute>();
  Layer layer{position, node.output(), count_multiply_adds(node, sum), sum.operand(0).operand(0),
              sum.operand(0).operand(1)};
  if (without_cast(layer.data).source().is_constant()) std::swap(layer.data, layer.weight);
  if (!without_cast(layer.weight).source().is_constant()) return "neither operand is a weight";
  if (layer.data.op() != Op::Load || layer.data.dtype() != DType::Float32 ||
      layer.output.dtype() != DType::Float32) {
    return "the data or the result is not float32";
  }
  for (const Axis& axis : compute.axes) {
    if (depends_on(layer.weight, axis.variable)) layer.columns.push_back(axis);
  }
  layer.depth = reduction_axes(sum);
  const std::vector<Axis> weight_axes = joined(layer.columns, layer.depth);
  if (std::holds_alternative<Miss>(match_anchor(compute)) || layer.data.source().is_constant() ||
      layer.columns.empty() || !are_static(weight_axes) || node.output().count() == 0 ||
      count_points(weight_axes) > without_cast(layer.weight).source().count()) {
    return "there is no integer kernel for such a sum";
  }
  if (count_points(layer.depth) > kDeepestSum) return "the sum could overflow 32 bits";
  layer.channel_dimension = find_channel_dimension(layer);
  layer.row_rank = find_row_rank(layer);
  return layer;
}

}  // namespace

std::vector<Layer> find_layers(const Block& block) {
  std::vector<Layer> layers;
  for (size_t i = 0; i < block.nodes.size(); ++i) {
    const Expr sum = sum_of_products_in(block.nodes[i]);
    if (!sum.has_value()) continue;
    auto match = match_layer(block.nodes[i], i, sum);
    if (auto* layer = std::get_if<Layer>(&match)) layers.push_back(std::move(*layer));
  }
  return layers;
}

std::vector<Layer> find_inner_layers(const Block& block) {
  std::vector<Layer> layers;
  for (const Node& node : block.nodes) {
    for (const Block* inner : blocks_of(node)) {
      std::ranges::move(find_all_layers(*inner), std::back_inserter(layers));
    }
  }
  return layers;
}

std::vector<Layer> find_all_layers(const Block& block) {
  std::vector<Layer> layers = find_layers(block);
  std::ranges::move(find_inner_layers(block), std::back_inserter(layers));
  return layers;
}

std::vector<OtherProduct> find_other_products(const Block& block) {
  std::vector<OtherProduct> found;
  for (const Node& node : block.nodes) {
    for (const Block* inner : blocks_of(node)) {
      std::ranges::move(find_other_products(*inner), std::back_inserter(found));
    }
    const Expr sum = sum_of_products_in(node);
    if (!sum.has_value()) continue;
    const auto match = match_layer(node, 0, sum);
    if (const auto* reason = std::get_if<std::string_view>(&match)) {
      found.push_back({node.output(), count_multiply_adds(node, sum), *reason});
    }
  }
  return found;
}

WeightMatrix::WeightMatrix(const Layer& layer)
    : columns(count_points(layer.columns)), depth(count_points(layer.depth)) {
  const std::vector<Axis> axes = joined(layer.columns, layer.depth);
  values = tabulate_over(axes, layer.weight);
  const Expr channel = layer.channel_dimension ? layer.data.operand(*layer.channel_dimension) : 0;
  channels = tabulate_over(moves_along(channel, layer.columns) ? axes : layer.depth, channel);
}

std::string WeightMatrix::checksum() const { return fingerprint(values.bytes()); }

Tensor tabulate_over(const std::vector<Axis>& axes, const Expr& expr) {
  return evaluate_constant(derived_constant("table", {axes, expr}));
}

}  // namespace ingot
