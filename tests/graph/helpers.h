#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <limits>
#include <vector>

#include "graph/builder/builder.h"
#include "graph/interpreter/compare.h"
#include "graph/interpreter/interpreter.h"
#include "graph/ir/sizes.h"
#include "support/error.h"

namespace ingot {

using Numbers = std::vector<double>;

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInf = std::numeric_limits<double>::infinity();

/// Seeded choices that are the same on every machine.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed * 0x9E3779B97F4A7C15) {}

  /// Both ends are included.
  int64_t between(int64_t low, int64_t high) {
    state_ = state_ * 6364136223846793005 + 1442695040888963407;
    return low + static_cast<int64_t>((state_ >> 24) % static_cast<uint64_t>(high - low + 1));
  }
  bool one_in(int64_t chances) { return between(1, chances) == 1; }
  template <typename T>
  T pick(const std::vector<T>& options) {
    return options[between(0, std::ssize(options) - 1)];
  }

 private:
  uint64_t state_;
};

inline Tensor floats(const Extents& extents, const Numbers& values) {
  return Tensor::of_floats(DType::Float32, extents, values);
}

inline Tensor integers(const Extents& extents, const std::vector<int64_t>& values) {
  return Tensor::of_integers(DType::Int64, extents, values);
}

/// A dimension whose size is the scalar `count`.
inline Dim counted_by(const Value& count, int64_t bound) {
  return Dim::of(symbol(count, {0, bound}, bound));
}

inline Graph finish(GraphBuilder& builder, const std::vector<Value>& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) builder.output(fmt::format("out{}", i), outputs[i]);
  Graph graph = std::move(builder).finish();
  verify(graph);
  return graph;
}

inline testing::AssertionResult matches(const Tensor& got, const Tensor& want) {
  const Comparison comparison = compare(got, want);
  return testing::AssertionResult(comparison.matches) << comparison.description;
}

}  // namespace ingot
