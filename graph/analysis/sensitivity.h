#pragma once

#include <unordered_set>

#include "graph/ir/graph.h"

namespace ingot {

/// The outputs of those nodes whose reduction reaches a comparison, a rounding, a root, a logarithm
/// or a divisor through maps alone. There, an error that is tiny beside a sum's terms can turn a
/// zero into a small number or change a sign, and so change what the result means.
///
/// A comparison that only joins two pieces of a continuous function, as in LeakyRelu, does not
/// count. Nor does a root, logarithm or divisor that stays well above zero, as in Softplus.
std::unordered_set<Value> find_sensitive_sums(const Block& block);

}  // namespace ingot
