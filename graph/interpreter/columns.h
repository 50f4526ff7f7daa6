#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "graph/ir/tensor.h"

namespace ingot {

/// Numbers of one type, each held as Scalar::bits() holds it. The functions here give what
/// graph/ir/scalar.h gives element by element, with quicker loops for the common cases.
using Column = std::span<int64_t>;

inline Scalar scalar_of_bits(DType type, int64_t bits) {
  return is_float(type) ? Scalar::of_float(type, std::bit_cast<double>(bits))
                        : Scalar::of_integer(type, bits);
}

/// Cast, Bitcast or a unary operation, from type `from` to type `to`.
void apply_unary(Op op, DType from, DType to, Column a, Column result);
/// `type` is the operands'. `result` may be `a`.
void apply_binary(Op op, DType type, Column a, Column b, Column result);

/// result[i] = tensor[positions[i]], and its inverse. Positions must be in range. `result` may be
/// `positions`.
void gather(const Tensor& tensor, Column positions, Column result);
void scatter(Column values, Column positions, const Tensor& tensor);

}  // namespace ingot
