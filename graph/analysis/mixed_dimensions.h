#pragma once

#include <map>
#include <set>
#include <utility>

#include "graph/ir/graph.h"

namespace ingot {

/// The dimensions along which a model itself mixes its data, as attention does along a sequence and
/// a convolution along an image's rows. Their elements belong to one sample. Any other dimension
/// may be a batch, wherever it stands in its shape.
class MixedDimensions {
 public:
  explicit MixedDimensions(const Block& block);

  bool contains(const Value& value, int dimension) const;

 private:
  /// A value's id, and one of its dimensions.
  using Dimension = std::pair<uint64_t, int>;

  void add(const Block& block);
  void add(const Compute& compute, const Value& output);
  void unite(Dimension a, Dimension b);
  /// The one that stands for all dimensions that run alike.
  Dimension representative(Dimension dimension) const;

  mutable std::map<Dimension, Dimension> parents_;
  std::set<Dimension> summed_;
};

}  // namespace ingot
