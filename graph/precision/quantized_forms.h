#pragma once

#include "graph/ir/expr.h"

// The two expressions that make a graph a quantised one, whether they come from a file or from
// Ingot's own quantiser. The passes of this folder recognise them.
namespace ingot {

/// round(value / scale) + zero_point, saturated to the type of `zero_point`.
inline Expr quantized(const Expr& value, const Expr& scale, const Expr& zero_point) {
  return cast(zero_point.dtype(),
              unary(Op::Round, value / scale) + cast(value.dtype(), zero_point));
}

/// (steps - zero_point) * scale, in the type of `scale`.
inline Expr dequantized(const Expr& steps, const Expr& scale, const Expr& zero_point) {
  return cast(scale.dtype(), cast(DType::Int32, steps) - cast(DType::Int32, zero_point)) * scale;
}

}  // namespace ingot
