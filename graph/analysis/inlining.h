#pragma once

#include <string>
#include <vector>

#include "graph/ir/graph.h"

namespace ingot {

/// Whether `node` only moves elements: perhaps with a cast, or with constant padding. Computing it
/// again in each reader costs less than storing it.
bool is_view(const Node& node);

/// Whether `node` is a Compute without a reduction.
bool is_map(const Node& node);

/// The distinct loads of `value` in `expr`.
std::vector<Expr> loads_of(const Expr& expr, const Value& value);

/// `expr` with the definition of `producer`, a Compute, in place of each load of its output.
Expr inline_into(const Expr& expr, const Node& producer);

/// Puts those of `earlier` that `origins` lacks in front of it.
void merge_origins(std::vector<std::string>& origins, const std::vector<std::string>& earlier);

}  // namespace ingot
