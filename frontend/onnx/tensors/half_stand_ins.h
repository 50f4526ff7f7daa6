#pragma once

#include <unordered_map>

#include "graph/ir/expr.h"

namespace ingot {

/// Lets operators work with the half types that a model declares, while the graph holds float32.
/// A stand-in has such a type and no node. Whatever reads it reads its float32 value instead.
class HalfStandIns {
 public:
  /// A new stand-in for `wide`.
  Value add(DType half, const Value& wide);
  bool contains(const Value& value) const { return wide_.contains(value); }
  /// The value that `value` stands for, or else `value` itself.
  const Value& resolve(const Value& value) const;

  /// Whether `expr` reads a stand-in or rounds to a half type. One that does neither only moves or
  /// widens stored halves, such as weights, and can be left as it is.
  bool needs_widening(const Expr& expr) const;
  /// `expr` with float32 wherever it has a half type, so that it rounds to none.
  Expr widened(const Expr& expr) const;

 private:
  std::unordered_map<Value, Value> wide_;
};

}  // namespace ingot
