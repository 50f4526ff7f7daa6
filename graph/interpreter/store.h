#pragma once

#include <unordered_map>
#include <utility>

#include "graph/ir/sizes.h"
#include "graph/ir/value.h"
#include "support/error.h"

namespace ingot {

/// The data of the values that are alive, each at its true sizes.
class ValueStore {
 public:
  void set(const Value& value, Tensor data) {
    INGOT_CHECK(data.dtype() == value.dtype() &&
                (!value.is_static() || data.extents() == value.extents()));
    tensors_[value] = std::move(data);
  }
  bool contains(const Value& value) const { return tensors_.contains(value); }

  void release(const Value& value) { tensors_.erase(value); }

  const Tensor& operator[](const Value& value) const {
    if (const auto found = tensors_.find(value); found != tensors_.end()) return found->second;
    if (!value.is_constant()) bug("'{}' is read before it is computed", value.name());
    return value.constant();
  }
  Scalar scalar(const Value& value) const { return (*this)[value].get(0); }

  /// `expr` with each symbol's value in this run.
  Expr at_true_sizes(const Expr& expr) const {
    return with_symbols_at(expr, [&](const Expr& symbol) {
      const int64_t number = scalar(symbol.source()).as_integer();
      INGOT_CHECK(number >= symbol.range().low && number <= symbol.range().high);
      return number;
    });
  }

  /// The sizes that `value` has in this run.
  Extents true_extents(const Value& value) const {
    Extents extents;
    for (const Dim& dim : value.shape()) {
      extents.push_back(at_true_sizes(dim.extent()).constant().as_integer());
      INGOT_CHECK(extents.back() >= 0 && extents.back() <= dim.bound);
    }
    return extents;
  }

 private:
  std::unordered_map<Value, Tensor> tensors_;
};

}  // namespace ingot
