#pragma once

#include "graph/helpers.h"

namespace ingot {

/// Adds layers over float32 values of rank 4 (batch, channel, row, column), in the forms that
/// the importer writes, with seeded weights.
class Layers {
 public:
  explicit Layers(uint64_t seed = 0) : dice(seed) {}

  Value input(const Extents& extents);
  Value ranged_input(const Shape& shape);
  /// A new size for inputs, with a typical value at random.
  Dim range(int64_t low, int64_t high);
  Value weights(const Extents& extents);

  Value map(const Value& x, const std::function<Expr(const Expr&)>& function);
  Value relu(const Value& x);
  Value silu(const Value& x);
  Value add(const Value& a, const Value& b);
  /// x op factors[index along `axis`], or the other way round.
  Value combine(Op op, const Value& x, const Value& factors, int axis, bool reversed = false);

  Value pad(const Value& x, int64_t margin, double fill);
  Value convolve(const Value& x, int64_t channels, int64_t kernel, int64_t stride = 1,
                 int64_t groups = 1);
  Value max_pool(const Value& x);
  Value softmax(const Value& x, int axis);
  /// Each matrix of the last two dimensions, times its own transpose.
  Value gram(const Value& x);

  Value slice(const Value& x, int axis, int64_t start, int64_t size, int64_t step = 1);
  Value swap_axes(const Value& x, int a, int b);
  Value reshape(const Value& x, const Extents& extents);
  Value upsample(const Value& x, int axis);

  GraphBuilder builder;
  Dice dice;
};

/// A graph of such layers and of every other primitive that passes must step around, rich in
/// shared values, views and concatenations.
Graph random_graph(uint64_t seed);

}  // namespace ingot
