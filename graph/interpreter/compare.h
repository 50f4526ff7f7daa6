#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/ir/graph.h"

namespace ingot {

/// How a result stands to the one that was wanted.
struct Comparison {
  bool matches = false;
  /// The L2 norm of the difference, and the most that it may be. Infinite where shapes, types,
  /// NaNs or infinities disagree.
  double error = 0;
  double allowed = 0;
  /// One line with those figures and, for a mismatch, the worst element.
  std::string description;
};

/// Type and extents must be equal, and so must integers and bools. NaNs and infinities must be in
/// the same places. For the n other elements, in the L2 norm,
///   |got - want| <= relative |want| + absolute sqrt(n)
///
///             relative  absolute
///   float64   1e-10     1e-14
///   float32   1e-4      3e-7
///   float16   4e-3      6e-5      (eight roundings; the smallest normal number)
///   bfloat16  3.2e-2    6e-5      (eight roundings)
///
/// `half_precision` is for float32 results of float16 operands, which get 1e-2 and 6e-5.
Comparison compare(const Tensor& got, const Tensor& want, bool half_precision = false);

/// Uniform in [low, high) for floats, and in [low, high] within the type's limits for integers and
/// bool. The same on every machine.
Tensor random_tensor(DType type, const Extents& extents, uint64_t seed, double low, double high);
/// Values that any model takes: floats in [-1, 1), and otherwise 0 or 1, which serve as indices,
/// token numbers and masks alike.
Tensor random_tensor(DType type, const Extents& extents, uint64_t seed);
/// Such a tensor for each input of `graph`.
std::vector<Tensor> random_inputs(const Graph& graph, uint64_t seed);

}  // namespace ingot
