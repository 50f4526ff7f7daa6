#include <algorithm>
#include <cmath>

#include "graph/interpreter/recipes.h"
#include "graph/pipeline.h"
#include "graph/pipeline/layers.h"
#include "graph/precision/quantizer/preparation.h"
#include "graph/precision/quantizer/quantize.h"
#include "graph/precision/quantizer/tensor_groups.h"
#include "graph/precision/quantizer/weight_rounding.h"

namespace ingot {
namespace {

Graph prepared(Graph graph) {
  optimize_graph(graph);
  make_names_distinct(graph);
  return graph;
}

// Every layer static, over ranges that just hold what `inputs` give. Each channel gets a random
// factor, so one that is not divided out again makes a large error.
Quantization quantization_for(const Graph& graph, const std::vector<Tensor>& inputs, Dice& dice) {
  std::unordered_map<Value, Tensor> seen;
  for (size_t i = 0; i < inputs.size(); ++i) seen[graph.body.parameters[i]] = inputs[i];
  interpret(graph, inputs, [&](const Value& value, const Tensor& tensor) { seen[value] = tensor; });
  const std::vector<Layer> layers = find_layers(graph.body);
  const TensorGroups groups(graph.body, layers);
  Quantization quantization;
  for (const TensorGroup& group : groups.groups) {
    double largest = 1e-6;
    for (const Value& source : group.sources) {
      for (const double x : seen.at(source).to_floats()) largest = std::max(largest, std::abs(x));
    }
    for (const Value& source : group.sources) {
      TensorRange& range = quantization.tensors[source.name()];
      range = {static_cast<float>(2 * largest / 127), 128};
      if (!group.has_channels) continue;
      for (size_t c = 0; c < groups.members.at(source).slots.size(); ++c) {
        range.factors.push_back(static_cast<float>(dice.between(1, 2)));
      }
    }
  }
  for (const Layer& layer : layers) {
    quantization.layers[layer.output.name()] = {LayerMode::Static, WeightMatrix(layer).checksum()};
  }
  return quantization;
}

double relative_error(const Tensor& got, const Tensor& want) {
  double difference = 0;
  double norm = 0;
  for (int64_t i = 0; i < want.count(); ++i) {
    difference += std::pow(got.get(i).as_float() - want.get(i).as_float(), 2);
    norm += std::pow(want.get(i).as_float(), 2);
  }
  return std::sqrt(difference / norm);
}

// A split, a residual, a pool, a depthwise and a grouped layer, all around one Concat.
Graph branching_network() {
  Layers net(3);
  const Value both = net.silu(net.convolve(net.input({1, 4, 10, 10}), 16, 3));
  const Value half = net.slice(both, 1, 8, 8);
  const Value sum = net.add(half, net.silu(net.convolve(half, 8, 3)));
  const Value joined = net.builder.concat({both, sum, net.max_pool(sum)}, 1);
  const Value depthwise = net.relu(net.convolve(joined, 32, 3, 1, 32));
  const Value logits = net.convolve(net.convolve(depthwise, 16, 3, 2, 2), 8, 1);
  return prepared(finish(net.builder, {net.softmax(logits, 1), logits}));
}

TEST(Quantizer, KeepsWhatTheGraphComputesWhicheverLayersStayFloat) {
  const Graph graph = branching_network();
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  const Tensor want = interpret(graph, inputs)[1];
  for (uint64_t seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    Quantization quantization = quantization_for(graph, inputs, dice);
    for (auto& [name, layer] : quantization.layers) {
      if (seed > 0 && dice.one_in(3)) layer.mode = LayerMode::Float;
    }
    const Graph rewritten = quantize(graph, quantization);
    verify(rewritten);
    const double error = relative_error(interpret(rewritten, inputs)[1], want);
    EXPECT_LT(error, 0.08) << "seed " << seed;
    EXPECT_GT(error, 1e-4) << "seed " << seed;
  }
}

TEST(Quantizer, RoundsEachStoredTensorOnceAndLeavesTheOutputsFloat) {
  const Graph graph = branching_network();
  Dice dice(0);
  const Graph rewritten = quantize(graph, quantization_for(graph, random_inputs(graph, 1), dice));
  const auto is_bytes = [](const Node& node) { return node.output().dtype() == DType::UInt8; };
  // The input, and the results of all layers but the last. The pool and the Concat only move bytes.
  EXPECT_EQ(std::ranges::count_if(rewritten.body.nodes, is_bytes), 5);
  EXPECT_EQ(rewritten.body.results, graph.body.results);
  const std::vector<Layer> layers = find_layers(rewritten.body);
  ASSERT_EQ(layers.size(), 5U);
  for (const Layer& layer : layers) {
    for (const Value& source : sources_of(layer.weight.source())) {
      EXPECT_TRUE(source.dtype() == DType::Int8 || source.rank() == 1) << source.name();
    }
  }
}

TEST(Quantizer, TiesTheRangesOfAConcatsPieces) {
  const Graph graph = branching_network();
  const std::vector<Layer> layers = find_layers(graph.body);
  const TensorGroups groups(graph.body, layers);
  const GroupMember& joined = groups.members.at(layers[2].data.source());
  const TensorGroup& group = groups.groups[joined.group];
  EXPECT_EQ(group.sources, (std::vector{layers[0].output, layers[1].output}));
  ASSERT_TRUE(group.has_channels);
  // The pool's channels are those of the sum that it reads.
  EXPECT_EQ(joined.slots[16], 16U);
  EXPECT_EQ(joined.slots[24], 16U);
}

TEST(Quantizer, GivesNoFactorsToChannelsThatAViewMixes) {
  Layers net;
  const Value x = net.convolve(net.input({1, 4, 4, 4}), 16, 1);
  const Graph graph =
      prepared(finish(net.builder, {net.convolve(net.reshape(x, {1, 4, 8, 8}), 8, 3)}));
  const std::vector<Layer> layers = find_layers(graph.body);
  const TensorGroups groups(graph.body, layers);
  EXPECT_FALSE(groups.groups[groups.members.at(layers[0].output).group].has_channels);
}

TEST(Quantizer, LeavesEachRandomGraphValidAndItsPassesSound) {
  int with_layers = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const Graph graph = prepared(random_graph(seed));
    const std::vector<Tensor> inputs = random_inputs(graph, seed);
    Dice dice(seed);
    const Quantization quantization = quantization_for(graph, inputs, dice);
    with_layers += static_cast<int>(!quantization.layers.empty());
    for (Graph rewritten :
         {quantize(graph, quantization), quantize_each_layer_alone(graph, quantization)}) {
      EXPECT_NO_THROW(optimize_graph(rewritten); interpret(rewritten, inputs)) << "seed " << seed;
    }
  }
  EXPECT_GT(with_layers, 15);
}

TEST(Quantizer, RefusesChoicesThatWereMadeForOtherWeights) {
  const Graph graph = branching_network();
  Dice dice(0);
  Quantization quantization = quantization_for(graph, random_inputs(graph, 1), dice);
  quantization.layers.begin()->second.weights = "another";
  EXPECT_THROW(quantize(graph, quantization), UserError);
}

TEST(WeightRounding, CancelsTheErrorsOfAChannelsTapsAndReportsTheirMean) {
  const WeightMatrix matrix(find_layers(branching_network().body)[1]);
  const std::vector<DataChannel> channels = {{1, 1}, {2, -3}, {4, 2}, {1, 0},
                                             {1, 5}, {8, 1},  {1, 2}, {2, 7}};
  const RoundedWeights rounded = round_weights(matrix, channels);
  for (int64_t column = 0; column < matrix.columns; ++column) {
    double mean_error = 0;
    int64_t largest = 0;
    for (int64_t c = 0; c < 8; ++c) {
      const double step = rounded.scales[column] * channels[c].factor;
      double error = 0;
      for (int64_t k = 9 * c; k < 9 * c + 9; ++k) {
        const int64_t steps = rounded.steps.get(column * matrix.depth + k).as_integer();
        EXPECT_LT(std::abs(matrix.row(column)[k] - steps * step), step);
        error += matrix.row(column)[k] - steps * step;
        largest = std::max(largest, std::abs(steps));
      }
      EXPECT_LE(std::abs(error), 0.5001 * step);
      mean_error += error * channels[c].mean;
    }
    EXPECT_EQ(largest, 127);
    EXPECT_NEAR(rounded.mean_errors[column], mean_error, 1e-6);
  }
}

}  // namespace
}  // namespace ingot
