#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/ir/graph.h"

namespace ingot {

/// For the n finite elements of a result, in the L2 norm,
///   |got - want| <= relative |want| + absolute sqrt(n)
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// As tolerances.inc has it, and zero for integers and bool. `half_precision` is for a whole
/// model's float32 results of float16 operands.
Tolerance tolerance_of(DType type, bool half_precision = false);

/// How a result stands to the one that was wanted.
struct Comparison {
  bool matches = false;
  /// The L2 norm of the difference, and the most that it may be. Infinite where shapes, types,
  /// NaNs or infinities disagree.
  double error = 0;
  double allowed = 0;
  /// One line with those figures, relative to `norm`, and for a mismatch the worst element.
  std::string description;
  /// Of the wanted result's finite elements.
  double norm = 0;
};

/// Type and extents must be equal, and NaNs and infinities must be in the same places.
Comparison compare(const Tensor& got, const Tensor& want, Tolerance tolerance);
/// With the tolerance of the wanted type.
Comparison compare(const Tensor& got, const Tensor& want, bool half_precision = false);

/// Uniform in [low, high) for floats, and in [low, high] within the type's limits for integers and
/// bool. The same on every machine.
Tensor random_tensor(DType type, const Extents& extents, uint64_t seed, double low, double high);
/// Values that any model takes: floats in [-1, 1), and otherwise 0 or 1, which serve as indices,
/// token numbers and masks alike.
Tensor random_tensor(DType type, const Extents& extents, uint64_t seed);
/// From the whole range of an integer type. Narrow types are uniform. In wide ones every magnitude
/// is about as likely, since uniform values would all be huge.
Tensor random_integers(DType type, const Extents& extents, uint64_t seed);

/// Invents the inputs of a block so that they test as much as they can. An integer has the whole
/// range of its type, unless graph/analysis/integer_limits.h finds a limit for it.
class InputInventor {
 public:
  explicit InputInventor(const Block& block);
  Tensor invent(const Value& input, const Extents& extents, uint64_t seed) const;

 private:
  std::unordered_map<Value, int64_t> limits_;
};

/// An invented tensor for each input of `graph`.
std::vector<Tensor> random_inputs(const Graph& graph, uint64_t seed);

}  // namespace ingot
