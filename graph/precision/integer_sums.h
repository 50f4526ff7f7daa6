#pragma once

#include <functional>
#include <optional>

#include "graph/ir/graph.h"
#include "graph/precision/quantized_forms.h"

namespace ingot {

/// What integer_sum() needs from the pass around it.
struct SumContext {
  /// The bytes that contractions should take as data. None if they should multiply floats.
  std::optional<DType> byte_type;
  /// What a Load stands for, if its tensor is dequantised bytes.
  std::function<std::optional<Dequantized>(const Expr& load)> as_dequantized;
  /// Loads, at the indices of `load`, a new tensor that is `map` of each element of its source.
  std::function<Expr(const Expr& load, const std::function<Expr(const Expr&)>& map)> mapped;
};

/// If the reduction of `node` sums products of dequantised numbers: the same value from an exact
/// sum of the integers themselves, with the zero points and scales applied afterwards.
std::optional<Expr> integer_sum(const Node& node, const SumContext& context);

}  // namespace ingot
