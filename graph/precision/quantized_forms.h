#pragma once

#include <optional>

#include "graph/ir/expr.h"

// The two expressions that make a graph a quantised one, whether they come from a file or from
// Ingot's own quantiser, and how to recognise them.
namespace ingot {

inline bool is_byte(DType type) { return type == DType::Int8 || type == DType::UInt8; }
inline int lowest_byte(DType type) { return type == DType::Int8 ? -128 : 0; }

/// round(value / scale) + zero_point, saturated to the type of `zero_point`.
inline Expr quantized(const Expr& value, const Expr& scale, const Expr& zero_point) {
  return cast(zero_point.dtype(),
              unary(Op::Round, value / scale) + cast(value.dtype(), zero_point));
}

/// (steps - zero_point) * scale, in the type of `scale`.
inline Expr dequantized(const Expr& steps, const Expr& scale, const Expr& zero_point) {
  return cast(scale.dtype(), cast(DType::Int32, steps) - cast(DType::Int32, zero_point)) * scale;
}

/// quantized(value, scale, zero_point), from float32 to a byte with a constant zero point.
struct Quantized {
  Expr value;
  Expr scale;
  DType type;
  int zero_point;

  Expr to_expr() const { return quantized(value, scale, integer_literal(type, zero_point)); }
};
std::optional<Quantized> match_quantized(const Expr& expr);

/// dequantized(bytes, scale, zero_point) in float32, or the int32 difference alone.
struct Dequantized {
  Expr bytes;
  /// An int32 that the type of `bytes` can hold.
  Expr zero_point;
  /// None for the difference alone.
  Expr scale;

  Expr to_expr() const;
  /// Whether the zero point and the scale are the same for all elements.
  bool is_uniform() const;
  bool has_parameters_of(const Dequantized& other) const;
};

/// Also moves padding with zeros, a choice between alike operands and a maximum into `bytes`.
std::optional<Dequantized> match_dequantized(const Expr& expr);

}  // namespace ingot
