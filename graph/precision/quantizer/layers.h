#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/ir/graph.h"

namespace ingot {

/// A contraction or a depthwise window of float32 data and constant weights: what can be int8.
struct Layer {
  /// Its position in the block.
  size_t node = 0;
  Value output;
  int64_t multiply_adds = 0;
  /// The two loads that it multiplies, over the node's own axes. The weight's may be cast.
  Expr data;
  Expr weight;
  /// The output axes that the weight moves along, and the axes of the sum.
  std::vector<Axis> columns;
  std::vector<Axis> depth;
  /// A dimension of the data whose index is known for each weight.
  std::optional<int> channel_dimension;
  /// For a matrix product, which sums over all of the data's last dimensions: how many come first.
  std::optional<int> row_rank;
};

/// A sum of products that is no Layer.
struct OtherProduct {
  Value output;
  int64_t multiply_adds;
  /// Completes "It stays float, because ...".
  std::string_view reason;
};

/// The layers of `block` itself, in order.
std::vector<Layer> find_layers(const Block& block);
/// The layers within its If and Loop nodes, at any depth.
std::vector<Layer> find_inner_layers(const Block& block);
/// Both.
std::vector<Layer> find_all_layers(const Block& block);
/// Those of inner blocks too.
std::vector<OtherProduct> find_other_products(const Block& block);

/// A layer's weights, with a row of `depth` numbers for each column of its output.
struct WeightMatrix {
  explicit WeightMatrix(const Layer& layer);

  const float* row(int64_t column) const { return values.data<float>() + column * depth; }
  /// For each weight of that row, the channel of the data that it multiplies. 0 if there are none.
  const int64_t* channels_of(int64_t column) const {
    return channels.data<int64_t>() + (channels.count() > depth ? column * depth : 0);
  }
  std::string checksum() const;

  int64_t columns;
  int64_t depth;
  Tensor values;
  Tensor channels;
};

/// `expr`, which reads only constants, at each point of `axes`.
Tensor tabulate_over(const std::vector<Axis>& axes, const Expr& expr);

}  // namespace ingot
