#include "graph/pipeline.h"

#include "graph/ir/printer.h"
#include "graph/ir/traverse.h"
#include "graph/pipeline/layers.h"
#include "graph/pipeline/simulator.h"

namespace ingot {
namespace {

struct Optimized {
  Graph graph;
  Program program;

  size_t nodes() const { return graph.body.nodes.size(); }
  size_t kernels() const { return program.body.size(); }
  const Expr& last_body() const { return graph.body.nodes.back().as<Compute>()->body; }
};

/// Runs the pipeline, and checks that each pass and the final program keep the results.
Optimized optimize(const Graph& graph, uint64_t seed = 0) {
  const std::vector<Tensor> inputs = random_inputs(graph, seed);
  const std::vector<Tensor> want = interpret(graph, inputs);
  const auto expect_same = [&](const std::vector<Tensor>& got, std::string_view stage) {
    ASSERT_EQ(got.size(), want.size());
    for (size_t i = 0; i < want.size(); ++i) {
      ASSERT_TRUE(matches(got[i], want[i])) << "output " << i << " after " << stage;
    }
  };
  Optimized result;
  Graph optimized = graph;
  optimize_graph(optimized, [&](std::string_view pass, const Graph& current) {
    verify(current);
    expect_same(interpret(current, inputs), pass);
    result.graph = current;
  });
  result.program =
      make_program(optimized, [](const Attention&) { return true; }, [] { return false; });
  expect_same(simulate(result.program, inputs), "lowering");
  return result;
}

Optimized optimize(Layers& net, const std::vector<Value>& outputs) {
  return optimize(finish(net.builder, outputs));
}

void check_random_graphs(uint64_t first, uint64_t last) {
  for (uint64_t seed = first; seed < last; ++seed) {
    const Graph graph = random_graph(seed);
    EXPECT_NO_THROW(optimize(graph, seed));
    ASSERT_FALSE(testing::Test::HasFailure()) << "seed " << seed << "\n" << to_string(graph);
  }
}

TEST(Pipeline, KeepsTheResultsOfRandomGraphs) { check_random_graphs(0, 300); }
TEST(SlowPipeline, KeepsTheResultsOfRandomGraphs) { check_random_graphs(300, 5000); }

TEST(Pipeline, StopsASuppressionAtTheRowsThatAreRead) {
  GraphBuilder builder;
  const auto scalar = [&](const Expr& value) {
    return builder.constant(Tensor::of_scalar(value.constant()));
  };
  const Value count = builder.declare(DType::Int64, {});
  const Value rows = builder.declare(DType::Int64, {counted_by(count, 40), 3});
  builder.add(
      NonMaxSuppression{builder.input("boxes", DType::Float32, {1, 40, 4}),
                        builder.input("scores", DType::Float32, {1, 1, 40}), scalar(40),
                        scalar(literal(DType::Float32, 0.5)), scalar(literal(DType::Float32, 0))},
      {count, rows});
  const Value first = builder.compute({builder.dimension(rows.shape()[0].extent(), 7), 3}, rows);
  const Graph graph = optimize(finish(builder, {first})).graph;
  const Value most = graph.body.nodes.front().as<NonMaxSuppression>()->max_per_class;
  EXPECT_EQ(most.constant().get(0).as_integer(), 7);
}

TEST(Pipeline, RemovesDeadAndRepeatedNodes) {
  Layers net;
  const Value x = net.input({1, 4, 5, 5});
  net.convolve(x, 4, 3);
  EXPECT_EQ(optimize(net, {net.add(net.max_pool(x), net.max_pool(x))}).kernels(), 1);
}

TEST(Pipeline, KeepsNodesThatDifferOnlyInTheirConstants) {
  Layers net;
  const Value x = net.input({1, 4, 5, 5});
  const Optimized result = optimize(net, {net.add(net.convolve(x, 4, 1), net.convolve(x, 4, 1))});
  EXPECT_EQ(result.kernels(), 2);
}

TEST(Pipeline, FusesPaddingActivationAndResidualIntoAConvolution) {
  Layers net;
  const Value x = net.input({1, 8, 5, 5});
  const Value biased = net.combine(Op::Add, net.convolve(x, 8, 3), net.weights({8}), 1);
  EXPECT_EQ(optimize(net, {net.add(x, net.silu(biased))}).kernels(), 1);
}

TEST(Pipeline, DoesNotRepeatAConvolutionToFuseIt) {
  const std::vector<std::function<std::vector<Value>(Layers&, const Value&)>> readers = {
      [](Layers& net, const Value& y) { return std::vector{y, net.relu(y)}; },
      [](Layers& net, const Value& y) { return std::vector{net.upsample(y, 2)}; },
      [](Layers& net, const Value& y) { return std::vector{net.pad(y, 1, 0)}; },
      [](Layers& net, const Value& y) { return std::vector{net.add(y, net.swap_axes(y, 2, 3))}; },
  };
  for (const auto& read : readers) {
    Layers net;
    const Optimized result = optimize(net, read(net, net.convolve(net.input({1, 8, 5, 5}), 8, 1)));
    EXPECT_TRUE(find_all(result.last_body(), Op::Reduce).empty()) << to_string(result.graph);
  }
}

TEST(Pipeline, PadsWithTheRightFillBeforePooling) {
  Layers net;
  const Value negative = net.map(net.input({1, 4, 3, 3}), [](const Expr& x) { return x - 2; });
  EXPECT_LE(optimize(net, {net.max_pool(net.pad(negative, 1, 0))}).kernels(), 2);
}

/// Whether a convolution's result is still multiplied after `scale` has been optimised.
bool keeps_the_factor(const std::function<Value(Layers&, const Value&)>& scale) {
  Layers net;
  const Value y = scale(net, net.convolve(net.input({1, 4, 4, 4}), 4, 3));
  return find_all(optimize(net, {y}).last_body(), Op::Mul).size() > 1;
}

TEST(Pipeline, FoldsChannelFactorsIntoWeightsAndNothingLikeThem) {
  const auto by = [](Layers& net, const Value& y, int axis) {
    return net.combine(Op::Mul, y, net.weights({4}), axis);
  };
  EXPECT_FALSE(keeps_the_factor([&](Layers& net, const Value& y) {
    return by(net, net.combine(Op::Sub, y, net.weights({4}), 1), 1);
  }));
  EXPECT_TRUE(keeps_the_factor([&](Layers& net, const Value& y) { return by(net, y, 3); }));
  EXPECT_TRUE(
      keeps_the_factor([&](Layers& net, const Value& y) { return by(net, net.relu(y), 1); }));
  EXPECT_TRUE(
      keeps_the_factor([&](Layers& net, const Value& y) { return net.add(y, by(net, y, 1)); }));
  EXPECT_TRUE(keeps_the_factor(
      [](Layers& net, const Value& y) { return net.combine(Op::Mul, y, net.input({4}), 1); }));
  EXPECT_TRUE(keeps_the_factor([](Layers& net, const Value& y) {
    return net.combine(Op::Mul, y, net.builder.constant(floats({4}, {1, kInf, 0, -1})), 1);
  }));
}

TEST(Pipeline, KeepsAnIndexCheckThatTheGatheredValueIgnores) {
  Layers net;
  const Value index = net.builder.input("index", DType::Int64, {});
  const Value one = net.input({});
  const Value same = net.builder.compute({4}, [&](const Indices&) { return one({}); });
  const Value picked =
      net.builder.compute({}, [&](const Indices&) { return same({checked_index(index({}), 4)}); });
  const Program program = optimize(net, {picked}).program;
  EXPECT_THROW(simulate(program, {integers({}, {4}), floats({}, {1})}), UserError);
}

/// The sum of each row of an int64 input of 4x3, which is within [0, 3] where it is an index.
Value row_sums(Layers& net) {
  const Value bits = net.builder.input("bits", DType::Int64, {4, 3});
  return net.builder.compute({4}, [&](const Indices& i) {
    return reduce(Op::Add, {3}, [&](const Indices& k) { return bits({i[0], k[0]}); });
  });
}

TEST(Pipeline, LaysOutAGatherWhoseIndexIsAReduction) {
  Layers net;
  // Larger than what is summed, so that the layout follows it.
  const Value table = net.input({40});
  const Value sums = row_sums(net);
  const Value picked = net.builder.compute(
      {4}, [&](const Indices& i) { return table({checked_index(sums(i), 4)}); });
  EXPECT_EQ(optimize(net, {net.upsample(picked, 0)}).kernels(), 2);
}

TEST(Pipeline, KeepsAReductionOutOfTheGuardOfWhatItIndexes) {
  Layers net;
  const Value table = net.input({3});
  const Value padded = net.builder.compute(
      {4}, [&](const Indices& i) { return guard(lt(i[0], 3), table(i) * 2, 9); });
  const Value sums = row_sums(net);
  const Value picked =
      net.builder.compute({4}, [&](const Indices& i) { return padded({clamp(sums(i), 0, 3)}); });
  EXPECT_EQ(optimize(net, {picked}).kernels(), 2);
}

TEST(Pipeline, KeepsASizeThatComesFromAConstantTooLargeToFold) {
  Layers net;
  const Value x = net.input({9, 2});
  const Value large =
      net.builder.compute({1 << 19}, [](const Indices& i) { return floor_mod(i[0], 6); });
  const Value largest = net.builder.compute(
      {}, [&](const Indices&) { return reduce(Op::Max, large.shape(), large); });
  const Dim rows = net.builder.dimension(largest({}), 9);
  ASSERT_FALSE(rows.is_static());
  const Value sums = net.builder.compute({rows}, [&](const Indices& i) {
    return reduce(Op::Add, {2}, [&](const Indices& k) { return x({i[0], k[0]}); });
  });
  const Optimized result = optimize(net, {sums});
  EXPECT_EQ(simulate(result.program, random_inputs(result.graph, 0))[0].extents(), Extents{5});
}

TEST(Pipeline, SplitsAndJoinsChannelsWithoutCopies) {
  Layers net;
  const Value both = net.convolve(net.input({1, 8, 5, 5}), 16, 1);
  const Value second = net.slice(both, 1, 8, 8);
  const Value concatenation =
      net.builder.concat({net.slice(both, 1, 0, 8), second, net.convolve(second, 8, 3)}, 1);
  EXPECT_EQ(optimize(net, {net.convolve(concatenation, 8, 1)}).kernels(), 3);
}

TEST(Pipeline, RunsASoftmaxAsOneKernel) {
  Layers net;
  EXPECT_EQ(optimize(net, {net.softmax(net.input({1, 4, 5, 9}), 3)}).kernels(), 1);
}

TEST(Pipeline, GivesEachOutputItsOwnBuffer) {
  Layers net;
  const Value x = net.input({1, 1, 2, 2});
  const Value y = net.relu(x);
  EXPECT_EQ(optimize(net, {x, y, y, net.weights({3})}).program.outputs.size(), 4);
}

Optimized chain_of_equal_layers() {
  Layers net;
  Value x = net.input({1, 8, 4, 4});
  for (int layer = 0; layer < 10; ++layer) x = net.silu(net.convolve(x, 8, 3));
  return optimize(net, {x});
}

TEST(Tasks, EqualLayersShareAKernel) {
  const std::vector<Program> programs = {chain_of_equal_layers().program};
  const std::vector<TaskGroup> groups = group_tasks(programs);
  // The first and the last differ in layout.
  ASSERT_EQ(groups.size(), 3);
  EXPECT_EQ(groups[1].count, 8);
  EXPECT_GE(count_flop(*groups[1].task), 2 * 8 * 4 * 4 * 8 * 3 * 3);
}

TEST(MemoryPlan, AChainNeedsTwoBuffers) {
  EXPECT_EQ(chain_of_equal_layers().program.arena_bytes, 2 * 8 * 4 * 4 * size_of(DType::Float32));
}

TEST(MemoryPlan, TheSimulatorNoticesAnOverlap) {
  Optimized chain = chain_of_equal_layers();
  const std::vector<Tensor> inputs = random_inputs(chain.graph, 0);
  for (auto& [root, offset] : chain.program.arena_offsets) offset = 0;
  EXPECT_FALSE(matches(simulate(chain.program, inputs)[0], interpret(chain.graph, inputs)[0]));
}

}  // namespace
}  // namespace ingot
