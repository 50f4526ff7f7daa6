#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>

#include "graph/ir/dtype.h"
#include "graph/ir/op.h"

namespace ingot {

/// One number of any type. Floats are held as the double of equal value; integers and bool as
/// int64, sign- or zero-extended (uint64 by its bits).
class Scalar {
 public:
  Scalar() = default;
  /// `value` converted to `type` as Op::Cast does.
  static Scalar of_integer(DType type, int64_t value);
  static Scalar of_float(DType type, double value);
  /// The extremes of `type`: the infinities for floats.
  static Scalar lowest(DType type);
  static Scalar highest(DType type);
  /// From and to memory in the type's storage format, at any alignment.
  static Scalar read(DType type, const std::byte* address);
  void write(std::byte* address) const;

  DType dtype() const { return type_; }
  int64_t as_integer() const;
  double as_float() const;
  /// The held representation: a double's bits, or the int64.
  int64_t bits() const { return bits_; }

  /// Equal in type and bits, so a NaN equals itself and 0.0 differs from -0.0.
  bool operator==(const Scalar&) const = default;

 private:
  Scalar(DType type, int64_t bits) : type_(type), bits_(bits) {}

  DType type_ = DType::Int64;
  int64_t bits_ = 0;
};

/// The meaning of each operation, for constant folding and the interpreter.
Scalar cast(DType type, Scalar value);
Scalar bitcast(DType type, Scalar value);
Scalar apply(Op op, Scalar a);
Scalar apply(Op op, Scalar a, Scalar b);

/// The result of combining no elements by Add, Mul, Min, Max, And or Or.
Scalar identity_of(Op combiner, DType type);

std::string to_string(Scalar value);

}  // namespace ingot
