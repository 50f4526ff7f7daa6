// The ways to join layers into other tasks, against the interpreter.

#include "codegen/lower_task.h"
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
  c.options.fixed = {{"chains", 1}, {"doubtful_chains", 1}};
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

TEST(ChainTemplate, TheTwoProductsOfAFeedForwardLayer) {
  for_each_case(6, [](Case& c) {
    c.options.target.l2_cache_bytes = 8 << 10;
    c.options.fixed = {{"chains", 1}, {"doubtful_chains", 1}};
    const auto project = [&](const Value& x, int64_t width) {
      const Value w = c.weights({x.extents()[2], width});
      return c.builder.compute({1, x.shape()[1], width}, [&](const Indices& i) {
        return reduce(Op::Add, {x.shape()[2]},
                      [&](const Indices& k) { return x({0, i[1], k[0]}) * w({k[0], i[2]}); });
      });
    };
    const Value x = c.input({1, c.dice.between(40, 70), 24});
    const Value y = c.add(project(c.silu(project(x, 96)), 24), x);
    EXPECT_TRUE(compiles_correctly(c.finished(y), c.options, "band_rows"));
  });
}

Program arranged(const Graph& graph, const Case& c) {
  Chooser arranger = Chooser::replaying(c.options.fixed);
  return build_program(graph, c.options.target, {}, arranger);
}

int count_contractions(const Program& program) {
  int count = 0;
  for_each_task(program.body, [&](const Task& task) { count += task.is<Contraction>() ? 1 : 0; });
  return count;
}

// Read by a map, so that a result may be a slice.
Graph with_results_turned(Case& c, std::vector<Value> results) {
  for (Value& y : results)
    y = c.swap_axes(c.builder.compute(y.shape(),
                                      [&](Indices i) {
                                        i[1] = y.extents()[1] - 1 - i[1];
                                        return y(i);
                                      }),
                    2, 3);
  return finish(c.builder, results);
}

Value biased(Case& c, const Value& y) {
  return c.combine(Op::Add, y, c.weights({y.extents()[1]}), 1);
}

TEST(Siblings, BecomeOneContraction) {
  for_each_case(10, [](Case& c) {
    c.options.fixed = {{"merge_siblings", 1}, {"side_by_side", 0}};
    const Value x = c.input({c.dice.between(1, 2), c.dice.between(4, 20), 12, 9});
    const auto taps = c.dice.pick<int64_t>({1, 3});
    const int64_t stride = c.dice.between(1, 2);
    std::vector<Value> results;
    for (int64_t i = c.dice.between(2, 3); i > 0; --i)
      results.push_back(
          c.silu(biased(c, layer(c, x, c.dice.between(16, 40), taps, stride, false))));
    const Graph graph = with_results_turned(c, results);
    EXPECT_EQ(count_contractions(arranged(graph, c)), 1);
    EXPECT_TRUE(compiles_correctly(graph, c.options));
  });
}

TEST(Siblings, AreMergedAFewAtATime) {
  Case c(1);
  c.options.fixed = {{"merge_siblings", 1}, {"side_by_side", 0}};
  const Value x = c.input({1, 8, 4, 5});
  std::vector<Value> results;
  while (results.size() < 17) results.push_back(layer(c, x, 16, 1, 1, false));
  const Graph graph = with_results_turned(c, results);
  EXPECT_EQ(count_contractions(arranged(graph, c)), 3);
  EXPECT_TRUE(compiles_correctly(graph, c.options));
}

TEST(Siblings, StayApartUnlessOnlyTheirConstantsDiffer) {
  using Other = std::function<Value(Case&, const Value&)>;
  const std::vector<Other> near_misses = {
      [](Case& c, const Value& x) { return c.silu(layer(c, x, 16, 1, 1, false)); },
      [](Case& c, const Value& x) { return c.relu(layer(c, x, 16, 1, 2, false)); },
      [](Case& c, const Value& x) { return c.relu(layer(c, x, 16, 3, 1, false)); },
      [](Case& c, const Value& x) { return c.relu(biased(c, layer(c, x, 16, 1, 1, false))); },
      [](Case& c, const Value& x) { return c.relu(c.add(layer(c, x, 16, 1, 1, false), x)); },
      [](Case& c, const Value& x) { return c.relu(layer(c, c.silu(x), 16, 1, 1, false)); }};
  for (uint64_t seed = 1; const Other& other : near_misses) {
    Case c(seed++);
    c.options.fixed = {{"merge_siblings", 1}, {"side_by_side", 0}};
    const Value x = c.input({1, 16, 10, 10});
    const Graph graph = with_results_turned(c, {c.relu(layer(c, x, 16, 1, 1, false)), other(c, x)});
    EXPECT_EQ(count_contractions(arranged(graph, c)), 2) << seed;
    EXPECT_TRUE(compiles_correctly(graph, c.options)) << seed;
  }
}

TEST(SideBySideTemplate, BranchesOfTwoLayers) {
  for_each_case(10, [](Case& c) {
    c.options.fixed = {{"side_by_side", 1}, {"chains", 0}, {"doubtful_chains", 0}};
    c.options.target.threads = static_cast<int>(c.dice.between(2, 5));
    const auto taps = c.dice.pick<int64_t>({1, 3});
    const int64_t channels = c.dice.between(16, 36);
    std::vector<Value> ends;
    for (int64_t i = c.dice.between(2, 4); i > 0; --i) {
      const Value x = c.input({1, 16, 12, 14});
      const Value first = c.relu(layer(c, x, channels, taps, 1, false));
      ends.push_back(layer(c, first, channels, 3, 1, true));
    }
    EXPECT_TRUE(
        compiles_correctly(c.finished(c.builder.concat(ends, 1)), c.options, "side_by_side"));
  });
}

TEST(Arrangement, FewChannelsMayStayInPlanes) {
  for (const int64_t is_planar : {0, 1}) {
    Case c(1);
    c.options.fixed = {{"planar_few_channels", is_planar}};
    const Value few = layer(c, c.input({1, 16, 5, 6}), 4, 3, 1, false);
    const Graph graph = finish(c.builder, {layer(c, few, 16, 3, 1, false)});
    const Program program = arranged(graph, c);
    EXPECT_EQ(program.placements.at(few).strides[1], Expr(is_planar == 1 ? 30 : 1));
    const Schedule recorded =
        recorded_arrangement({program.metadata.begin(), program.metadata.end()}, c.options.target);
    EXPECT_EQ(recorded, is_planar == 1 ? c.options.fixed : Schedule());
    EXPECT_TRUE(compiles_correctly(graph, c.options));
  }
}

}  // namespace
}  // namespace ingot
