#pragma once

#include <optional>

#include "graph/ir/sizes.h"

// Exporters work out sizes in int32 and in floats, and divide them as C does. These functions find
// the size, or at least its range, in such an expression.
namespace ingot {

/// A number as int64, keeping what is known of its range. A float is truncated.
Expr to_index(const Expr& number);

/// `expr` as a floor_div() or floor_mod(), if it is an int64 division of sizes that are not
/// negative.
Expr with_floor_division(const Expr& expr);

/// The values that the int64 expression can take, which is often less than its own range says.
Interval range_through_floats(const Expr& index);

}  // namespace ingot
