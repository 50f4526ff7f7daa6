// Layers that run a band at a time, against the interpreter.

#include "codegen/template_cases.h"

namespace ingot {
namespace {

Value layer(Case& c, const Value& x, int64_t channels, int64_t taps, int64_t stride,
            bool is_depthwise) {
  const Extents size = {x.extents()[2], x.extents()[3]};
  const Extents pads = {taps / 2, taps / 2};
  const Geometry g{size, {taps, taps}, {stride, stride}, {1, 1}, pads, pads};
  return is_depthwise ? convolution(c, g, channels, 1, 1, true, x)
                      : convolution(c, g, 1, x.extents()[1], channels, true, x);
}

// A cache that the weights fit, and the tensors between the layers do not.
Value image_for_a_chain(Case& c, int64_t samples) {
  c.options.target.l2_cache_bytes = 24 << 10;
  return c.image({samples, c.dice.between(4, 8), 8 * c.dice.between(4, 6), c.dice.between(20, 30)});
}

TEST(ChainTemplate, InvertedResiduals) {
  for_each_case(12, [](Case& c) {
    const int64_t wide = c.dice.between(36, 50);
    const Value expanded = c.relu(layer(c, image_for_a_chain(c, 1), wide, 1, 1, false));
    const Value mixed = c.silu(
        layer(c, expanded, wide, c.dice.pick<int64_t>({3, 3, 5}), c.dice.between(1, 2), true));
    const Value y = layer(c, mixed, c.dice.between(4, 20), 1, 1, false);
    EXPECT_TRUE(compiles_correctly(c.finished(y), c.options, "band_rows"));
  });
}

TEST(ChainTemplate, AConvolutionAndThePointwiseOneAfterIt) {
  for_each_case(8, [](Case& c) {
    const Value x = image_for_a_chain(c, c.dice.between(1, 2));
    const Value first = c.relu(layer(c, x, c.dice.between(16, 20), 3, 1, false));
    const Value y = layer(c, first, c.dice.between(4, 20), 1, 1, false);
    EXPECT_TRUE(compiles_correctly(c.finished(y), c.options, "band_rows"));
  });
}

}  // namespace
}  // namespace ingot
