#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "graph/ir/tensor.h"

namespace ingot {

class Expr;
struct Compute;
struct Dim;
using Shape = std::vector<Dim>;

/// A typed tensor that a graph computes or is given, or a buffer of a kernel. An immutable handle:
/// two values are equal when one is a copy of the other.
class Value {
 public:
  /// No value; false as a condition.
  Value() = default;
  Value(std::string name, DType type, Shape shape);
  /// A constant.
  Value(std::string name, Tensor data);
  /// A constant that `recipe` makes from other constants; see graph/interpreter/recipes.h.
  Value(std::string name, Compute recipe, Tensor (*evaluate)(const Value&));

  explicit operator bool() const { return data_ != nullptr; }
  bool operator==(const Value&) const = default;

  /// Grows in order of creation. Never part of what the compiler writes.
  uint64_t id() const;
  const std::string& name() const;
  DType dtype() const;
  const Shape& shape() const;
  int rank() const;
  /// Each dimension's upper bound: the value's shape in storage.
  const Extents& extents() const;
  /// The product of extents().
  int64_t count() const;
  /// Whether no dimension depends on data.
  bool is_static() const;

  bool is_constant() const;
  /// A constant's data. That of a recipe is worked out now, and kept for as long as the value.
  const Tensor& constant() const;
  /// How a constant is made. Null for one that is given as data, and for any other value.
  const Compute* recipe() const;

  /// The element at `indices`, which must be in range wherever it is evaluated.
  Expr operator()(std::vector<Expr> indices) const;

 private:
  struct Data;
  std::shared_ptr<const Data> data_;
};

/// A dimension: a constant, or a symbol that depends on data and has an upper bound. Storage is
/// laid out for the bound, and elements past the true size are unspecified.
struct Dim {
  // Implicit, so that a static shape reads {1, 3, 640, 640}.
  Dim(int64_t constant = 0) : bound(constant) {}
  Dim(int64_t bound, Value size) : bound(bound), size(std::move(size)) {}

  bool is_static() const { return !size; }
  /// The true size, as an int64 expression.
  Expr extent() const;
  bool operator==(const Dim&) const = default;

  int64_t bound;
  /// The symbol: an int64 scalar within [0, bound]. None for a constant.
  Value size;
};

Shape static_shape(const Extents& extents);
Extents bounds_of(const Shape& shape);

/// Such as "1x<=300x6".
std::string to_string(const Shape& shape);

}  // namespace ingot

template <>
struct std::hash<ingot::Value> {
  size_t operator()(const ingot::Value& value) const { return value.id(); }
};
