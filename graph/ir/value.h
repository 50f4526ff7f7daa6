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
  /// Each dimension's upper bound.
  const Extents& extents() const;
  /// The product of extents().
  int64_t count() const;
  /// Whether every dimension is a constant.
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

}  // namespace ingot

template <>
struct std::hash<ingot::Value> {
  size_t operator()(const ingot::Value& value) const { return value.id(); }
};
