#pragma once

#include <optional>
#include <vector>

#include "graph/analysis/patterns.h"
#include "graph/ir/graph.h"

namespace ingot {

/// out[batch, query, feature] = sum over keys of softmax(score)[batch, query, key] *
/// value[batch, key, feature], in float32, where a score is any function of one sum of products.
/// The expressions load only what the stages read from outside.
struct SoftmaxAttention {
  std::vector<Axis> batch;
  Axis query;
  Axis key;
  Axis feature;
  std::vector<Axis> depth;

  /// The two factors that are summed over the depth, and the score in terms of that `product`.
  Expr query_factor;
  Expr key_factor;
  Expr product;
  Expr score;

  Expr value;
  /// Where the result goes, and the result in terms of the weighted `mean` of the values.
  Indices output_index;
  Expr mean;
  Expr result;
};

/// Takes no attention with so few queries or keys that separate kernels serve it better.
std::optional<SoftmaxAttention> match_softmax_attention(const std::vector<Node>& stages);

// The steps of that match, for a back end whose kernel takes other stages between the products.

/// The last of `stages`, if it is a float32 contraction along one axis, the keys, and all of them
/// are static Compute nodes.
std::optional<Contraction> match_weighted_sum(const std::vector<Node>& stages);

/// Its batch axes, rows and column.
std::vector<Axis> output_axes_of(const Contraction& contraction);

Expr with_maps_inlined(Expr expr, const std::vector<Node>& stages);

struct ScoreFactors {
  Expr query;
  Expr key;
};

/// The factors of a float32 sum of products over static axes, if one does not move along `key`.
std::optional<ScoreFactors> match_score(const Expr& reduction, const Axis& key);

}  // namespace ingot
