#pragma once

#include <optional>
#include <vector>

#include "graph/analysis/patterns.h"
#include "graph/analysis/shared_rows.h"
#include "graph/ir/graph.h"

namespace ingot {

/// The first product of an attention: a score for each batch, query and key.
struct Scores {
  std::vector<Axis> batch;
  Axis query;
  Axis key;
  /// The two float32 factors that are summed over the depth.
  std::vector<Axis> depth;
  Expr query_factor;
  Expr key_factor;
  /// The variable that stands for that sum in `score`, which applies scales and masks to it.
  Expr product;
  Expr score;
};

/// The weights are the softmax of `scores` over the keys. Its axes are the second product's, and
/// its expressions load only what the stages read from outside.
struct Softmax {
  /// The rows that get weights of zero, where the formula gives NaN.
  enum class ZeroRows : uint8_t { None, FullyMasked, AllWithNan };

  Scores scores;
  ZeroRows zero_rows = ZeroRows::None;

  /// A query's result, from the sum of its powers times the values and from their `total`.
  Expr mean(const Expr& weighted_sum, const Expr& total) const;
};

/// The weights come from any reductions over a query's scores, each of which stays in its row.
struct RowStages {
  /// Over the axes of the first of `kept`.
  Scores scores;
  /// The scores, then each reduction over them, with all maps inlined.
  std::vector<Node> kept;
  /// The batch dimensions in order, and last the queries'.
  std::vector<SharedRow> rows;
  /// Over the second product's axes. Loads `kept`.
  Expr weight;
};

/// out[batch, query, feature] = sum over keys of weight[batch, query, key] * value[batch, key,
/// feature], in float32, where the weights come from a product of queries and keys.
struct Attention {
  /// The second product. Its one row is the query, its column the feature and its depth the key.
  Contraction output;
  /// Loads only what the stages read from outside.
  Expr value;
  /// What is known of the weights: at least one of the two.
  std::optional<Softmax> softmax;
  std::optional<RowStages> row_stages;

  const Axis& query() const { return output.rows[0]; }
  const Axis& key() const { return output.depth[0]; }
  const Axis& feature() const { return output.column; }
};

/// `output` is the last of `stages`. Casts between float32 and the half types may stand between the
/// steps of a softmax: leaving out their rounding only gains precision.
std::optional<Attention> match_attention(const std::vector<Node>& stages,
                                         const Contraction& output);

}  // namespace ingot
