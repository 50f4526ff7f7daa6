// Sizes that are known only at run time, on the emulator.

#include "cuda/emulated_run.h"
#include "graph/pipeline/layers.h"

namespace ingot {
namespace {

TEST(GpuRanges, GiveTheInterpretersResults) {
  for (uint64_t seed = 0; seed < 3; ++seed) {
    Layers layers(seed);
    const Value x =
        layers.ranged_input({layers.range(1, 2), 8, layers.range(1, 7), layers.range(1, 9)});
    const Value y = layers.silu(layers.convolve(x, 16, 3));
    const Value joined = layers.builder.concat({y, layers.max_pool(y)}, static_cast<int>(seed) + 1);
    const Graph graph = finish(layers.builder, {layers.softmax(layers.gram(joined), 3)});
    const EmulatedModel model(graph, {.schedule_seed = seed});
    for (uint64_t run = 0; run < 4; ++run) {
      const std::vector<Tensor> inputs = random_inputs(graph, run);
      EXPECT_TRUE(matches(model.run(inputs)[0], interpret(graph, inputs)[0]))
          << to_string(inputs[0].extents());
    }
  }
}

}  // namespace
}  // namespace ingot
