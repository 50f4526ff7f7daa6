// Each GPU template, under its defaults and under random choices, against the interpreter.

#include <cmath>

#include "codegen/lower_task.h"
#include "cuda/emulated_run.h"
#include "graph/pipeline/layers.h"

namespace ingot {
namespace {

const std::string kFloat = "cuda -arch=sm_86 -multiprocessors=4";
const std::string kHalf = kFloat + " -precision=fp16";
// Its tensor cores take another instruction.
const std::string kTuringHalf = "cuda -arch=sm_75 -precision=fp16";
const std::string kSmallest =
    "cuda -arch=sm_86 -max_threads_per_block=32 -max_shared_memory_per_block=16384";

using MakeGraph = Graph (*)(Dice&);

void sweep(MakeGraph make, const std::vector<std::string>& targets, uint64_t first, uint64_t end,
           const std::string& expected, bool check_with_nvrtc = false) {
  for (uint64_t seed = first; seed < end; ++seed) {
    Dice dice(seed + 1000);
    // Each target gets its defaults once.
    GpuOptions options{targets[seed % targets.size()], seed < targets.size() ? 0 : seed};
    options.check_with_nvrtc = check_with_nvrtc;
    EXPECT_TRUE(emulates_correctly(make(dice), options, expected)) << "graph " << seed;
  }
}

Value product_of(Layers& layers, const Value& a, const Value& b) {
  const DType type = is_float(a.dtype()) ? accumulator_type(a.dtype()) : DType::Int32;
  return layers.builder.compute(
      {a.shape()[0], a.shape()[1], a.shape()[2], b.shape()[3]}, [&](const Indices& i) {
        return reduce(Op::Add, {a.shape()[3]}, [&](const Indices& k) {
          return cast(type, a({i[0], i[1], i[2], k[0]})) * cast(type, b({i[0], i[1], k[0], i[3]}));
        });
      });
}

Graph convolutions(Dice& dice) {
  Layers layers(dice.between(0, 1 << 20));
  const int64_t groups = dice.one_in(4) ? 2 : 1;
  const Value x = layers.input({dice.between(1, 2), groups * dice.pick<int64_t>({3, 8}),
                                dice.between(3, 12), dice.between(4, 13)});
  const Value y =
      layers.silu(layers.convolve(x, groups * dice.pick<int64_t>({6, 16, 24, 40}),
                                  dice.pick<int64_t>({1, 3}), dice.between(1, 2), groups));
  const Value z = layers.add(y, layers.convolve(y, y.extents()[1], 3));
  // An odd first piece leaves the others unaligned.
  const Value concatenation =
      layers.builder.concat({layers.convolve(z, dice.pick<int64_t>({3, 8}), 1), z, y}, 1);
  return finish(layers.builder,
                {layers.convolve(concatenation, dice.pick<int64_t>({5, 32, 72}), 1)});
}

Graph products(Dice& dice) {
  Layers layers(dice.between(0, 1 << 20));
  const auto side = [&] { return dice.pick<int64_t>({4, 7, 16, 33, 40, 136}); };
  const int64_t batch = dice.between(1, 2);
  const int64_t depth = dice.pick<int64_t>({2, 19, 64, 200});
  const auto type = dice.pick<DType>({DType::Float32, DType::Float32, DType::Float32,
                                      DType::Float16, DType::Float64, DType::Int8});
  const auto matrix = [&](int64_t rows, int64_t columns, bool is_constant) {
    const bool is_turned = dice.one_in(2);
    const Extents extents = {1, batch, is_turned ? columns : rows, is_turned ? rows : columns};
    const Value stored = is_constant
                             ? layers.builder.constant(random_tensor(type, extents, 7, -3, 3))
                             : layers.builder.input(layers.builder.unique_name(), type, extents);
    return is_turned ? layers.swap_axes(stored, 2, 3) : stored;
  };
  const Value a = matrix(side(), depth, false);
  const Value b = matrix(depth, side(), dice.one_in(2));
  return finish(layers.builder, {layers.relu(product_of(layers, a, b))});
}

Graph windows(Dice& dice) {
  Layers layers(dice.between(0, 1 << 20));
  const auto channels = dice.pick<int64_t>({6, 8, 20, 32});
  const Value x = layers.convolve(
      layers.input({dice.between(1, 2), 4, dice.between(3, 9), dice.between(3, 11)}), channels, 1);
  const Value y = layers.silu(
      layers.convolve(x, channels, dice.pick<int64_t>({3, 5}), dice.between(1, 2), channels));
  return finish(layers.builder, {layers.convolve(layers.max_pool(y), 8, 1)});
}

Graph softmaxes(Dice& dice) {
  Layers layers(dice.between(0, 1 << 20));
  Extents extents = {2, dice.between(1, 5), 3, dice.pick<int64_t>({2, 9})};
  const auto axis = static_cast<int>(dice.between(1, 3));
  extents[axis] = dice.pick<int64_t>({3, 16, 77, 600});
  return finish(layers.builder, {layers.softmax(layers.input(extents), axis)});
}

Graph attention_over(Dice& dice, int64_t keys) {
  Layers layers(dice.between(0, 1 << 20));
  const int64_t batch = dice.between(1, 2);
  const int64_t heads = dice.between(1, 2);
  const auto depth = dice.pick<int64_t>({8, 40});
  const Value q = layers.input({batch, heads, dice.pick<int64_t>({5, 32, 45}), depth});
  const Value k = layers.swap_axes(layers.input({batch, heads, keys, depth}), 2, 3);
  const Value v = layers.input({batch, heads, keys, dice.pick<int64_t>({6, 32, 72})});
  const Value scores = layers.combine(Op::Add, product_of(layers, q, k), layers.input({keys}), 3);
  const Value weights = layers.softmax(scores, 3);
  return finish(layers.builder, {dice.one_in(2) ? product_of(layers, weights, v)
                                                : product_of(layers, layers.swap_axes(v, 2, 3),
                                                             layers.swap_axes(weights, 2, 3))});
}

Graph attention(Dice& dice) { return attention_over(dice, dice.pick<int64_t>({9, 64, 70, 200})); }

// Too many scores for shared memory, so only streaming makes it one kernel.
Graph long_attention(Dice& dice) {
  return attention_over(dice, dice.pick<int64_t>({641, 768, 1030}));
}

Graph reductions(Dice& dice) {
  Layers layers;
  const auto type = dice.pick<DType>({DType::Float32, DType::Int64, DType::UInt8, DType::Float64});
  const Value x = layers.builder.input(
      "x", type, {dice.pick<int64_t>({1, 5, 64}), dice.pick<int64_t>({3, 130, 1024})});
  const Dim some =
      layers.builder.dimension(layers.builder.input("n", DType::Int64, {})({}) + 2, x.extents()[1]);
  const Op combiner = dice.pick<Op>({Op::Add, Op::Max});
  const auto along = [&](const Dim& kept, const Dim& reduced, bool is_turned) {
    return layers.builder.compute({kept}, [&](const Indices& i) {
      return reduce(combiner, {reduced}, [&](const Indices& k) {
        return is_turned ? x({k[0], i[0]}) : x({i[0], k[0]});
      });
    });
  };
  return finish(layers.builder,
                {along(x.shape()[0], x.shape()[1], false), along(x.shape()[0], some, false),
                 along(some, x.shape()[0], true)});
}

Graph algorithms(Dice& dice) {
  Layers layers;
  GraphBuilder& builder = layers.builder;
  const Value x = layers.map(layers.input({3, dice.between(5, 70)}),
                             [](const Expr& e) { return unary(Op::Round, e * 4); });
  const Value order =
      builder.add(ArgSort{x, 1, dice.one_in(2)}, {builder.declare(DType::Int64, {3, 4})})[0];
  const Value sums = builder.add(Scan{x, static_cast<int>(dice.between(0, 1))},
                                 {layers.builder.declare(x.dtype(), x.shape())})[0];
  const std::vector<Axis> axes = make_axes("i", order.shape());
  const Indices at = indices_of(axes);
  const Expr current = variable("current", x.dtype());
  const Scatter scatter{
      x, axes, boolean(true), {at[0], floor_mod(order(at), 3)}, current, current * 2 + sums(at)};
  return finish(builder, {order, builder.add(scatter, {builder.declare(x.dtype(), x.shape())})[0]});
}

Graph anything(Dice& dice) { return random_graph(dice.between(0, 1 << 20)); }

struct Family {
  const char* name;
  MakeGraph make;
  std::vector<std::string> targets;
  const char* expected;
  uint64_t quick_seeds;
};

const std::vector<Family> kFamilies = {
    {"Convolutions", convolutions, {kFloat, kHalf, kTuringHalf, kSmallest}, "gpu_contraction", 8},
    {"Products", products, {kFloat, kHalf, kSmallest}, "gpu_contraction", 15},
    {"Windows", windows, {kFloat, kHalf}, "gpu_window", 5},
    {"Rows", softmaxes, {kFloat, kSmallest}, "gpu_rows", 8},
    {"Attention", attention, {kFloat, kHalf, kTuringHalf}, "gpu_attention", 7},
    {"LongAttention", long_attention, {kFloat, kHalf, kTuringHalf}, "gpu_attention", 4},
    {"Reductions", reductions, {kFloat, kSmallest}, "gpu_generic", 6},
    {"Algorithms", algorithms, {kFloat}, "gpu_scatter", 3},
    {"RandomGraphs", anything, {kFloat}, "", 8},
};

class GpuTemplate : public testing::TestWithParam<size_t> {};
using SlowGpuTemplate = GpuTemplate;

TEST_P(GpuTemplate, MatchesTheInterpreter) {
  const Family& family = kFamilies[GetParam()];
  sweep(family.make, family.targets, 0, family.quick_seeds, family.expected);
}

TEST_P(SlowGpuTemplate, MatchesTheInterpreter) {
  const Family& family = kFamilies[GetParam()];
  sweep(family.make, family.targets, 0, family.quick_seeds, family.expected, true);
  sweep(family.make, family.targets, family.quick_seeds, 8 * family.quick_seeds, family.expected);
}

std::string family_name(const testing::TestParamInfo<size_t>& info) {
  return kFamilies[info.param].name;
}

INSTANTIATE_TEST_SUITE_P(, GpuTemplate, testing::Range<size_t>(0, kFamilies.size()), family_name);
INSTANTIATE_TEST_SUITE_P(, SlowGpuTemplate, testing::Range<size_t>(0, kFamilies.size()),
                         family_name);

TEST(GpuContraction, SplitsALongDepthByItself) {
  Layers layers;
  const Value y =
      product_of(layers, layers.input({1, 1, 5, 1000}), layers.weights({1, 1, 1000, 12}));
  const Graph graph = finish(layers.builder, {layers.relu(y)});
  for (const std::string& target : {kFloat, kTuringHalf}) {
    EXPECT_TRUE(emulates_correctly(graph, {target}, "splits=4"));
  }
}

TEST(GpuContraction, AsksForMoreSharedMemoryThanAKernelCanDeclare) {
  Layers layers;
  const Value x = layers.builder.input("x", DType::Float16, {1, 1, 100, 400});
  const Value w = layers.builder.constant(random_tensor(DType::Float16, {1, 1, 400, 72}, 7, -3, 3));
  GpuOptions options{kFloat, 0, {{"block_rows", 128}, {"block_columns", 128}, {"stages", 6}}};
  options.check_with_nvrtc = true;
  options.tamper = [](Kernel& kernel) { EXPECT_GT(kernel.thread_scratch_bytes, 48 << 10); };
  EXPECT_TRUE(emulates_correctly(finish(layers.builder, {product_of(layers, x, w)}), options));
}

void expect_tiles_to_fit(DType type, int64_t rows, int64_t columns, int64_t threads) {
  Layers layers;
  const Value y = product_of(layers, layers.builder.input("a", type, {1, 1, rows, 64}),
                             layers.builder.input("b", type, {1, 1, 64, columns}));
  const Task task = make_task(finish(layers.builder, {y}).body.nodes[0]);
  Target target = parse_target(kSmallest);
  target.gpu->max_threads_per_block = threads;
  Dice dice(1);
  for (int round = 0; round < 5; ++round) {
    Chooser chooser([&](const Choice& choice) {
      return round == 0 ? choice.options.back() : dice.pick(choice.options);
    });
    const Kernel kernel = lower_task(task, target, {}, chooser);
    EXPECT_LE(kernel.phases[0].threads, threads) << to_string(chooser.answers());
    EXPECT_LE(kernel.thread_scratch_bytes, target.gpu->max_shared_memory_per_block);
  }
}

// A warp's part is at most 64 long, so one warp cannot cover 128x16 though its area would do.
TEST(GpuContraction, OffersOnlyTilesThatFitTheTarget) {
  for (const DType type : {DType::Float16, DType::Float32, DType::Float64}) {
    for (const int64_t threads : {32, 64}) {
      expect_tiles_to_fit(type, 200, 16, threads);
      expect_tiles_to_fit(type, 16, 200, threads);
      expect_tiles_to_fit(type, 200, 200, threads);
    }
  }
}

constexpr int64_t kManyKeys = 700;

Graph attention_with(const std::function<Value(Layers&, const Value&)>& weigh) {
  Layers layers;
  const Value scores =
      product_of(layers, layers.input({1, 1, 6, 8}), layers.input({1, 1, 8, kManyKeys}));
  return finish(layers.builder,
                {product_of(layers, weigh(layers, scores), layers.input({1, 1, kManyKeys, 8}))});
}

// Query 0 sees no key, 1 only late ones and 2 only early ones. The logits of 3 rise far enough to
// overflow exp(), those of 4 fall so, and all those of 5 are far below zero.
TEST(GpuAttention, StreamsPastMasksAndExtremeLogits) {
  const Graph graph = attention_with([](Layers& layers, const Value& scores) {
    Numbers bias;
    for (int query = 0; query < 6; ++query) {
      for (int key = 0; key < kManyKeys; ++key) {
        const Numbers by_query = {
            -kInf, key < 500 ? -kInf : 0, key < 3 ? 0 : -kInf, key / 4., -key / 4., -200};
        bias.push_back(by_query[query]);
      }
    }
    const Value mask =
        layers.builder.constant(Tensor::of_floats(DType::Float32, scores.extents(), bias));
    return layers.softmax(layers.add(scores, mask), 3);
  });
  for (const std::string& target : {kFloat, kHalf}) {
    EXPECT_TRUE(emulates_correctly(graph, {target}, "block_keys"));
  }
}

// Each of these would come out wrong from a running maximum and sum.
TEST(GpuAttention, StreamsOnlyASoftmaxOverTheKeys) {
  const std::vector<Graph> near_misses = {
      attention_with([](Layers& layers, const Value& x) { return layers.softmax(x, 2); }),
      attention_with([](Layers& layers, const Value& x) {
        return layers.map(layers.softmax(x, 3), [](const Expr& e) { return e * e; });
      }),
      attention_with(
          [](Layers& layers, const Value& x) { return layers.softmax(layers.softmax(x, 3), 3); })};
  for (const Graph& graph : near_misses) {
    EXPECT_TRUE(emulates_correctly(graph, {kFloat}));
    EXPECT_EQ(EmulatedModel(graph).schedules().find("gpu_attention"), std::string::npos);
  }
}

// The result reads the weights again, which are gone by then if the keys stream by.
TEST(GpuAttention, LeavesOutAResultThatFallsBackOnTheWeights) {
  Layers layers;
  const Value weights = layers.softmax(
      product_of(layers, layers.input({1, 1, 6, 8}), layers.input({1, 1, 8, kManyKeys})), 3);
  const Value means = product_of(layers, weights, layers.input({1, 1, kManyKeys, 8}));
  const Value y = layers.builder.compute(means.shape(), [&](const Indices& i) {
    return select(gt(means(i), 0), means(i), weights(i));
  });
  EXPECT_TRUE(emulates_correctly(finish(layers.builder, {y}), {kFloat}));
}

// Half precision would lose the differences between these large scores.
TEST(HalfPrecision, KeepsWhatFeedsASoftmaxInFloat32) {
  Layers layers;
  const Value logits = layers.map(layers.convolve(layers.input({1, 8, 4, 4}), 16, 1),
                                  [](const Expr& e) { return e + 4000; });
  const Value y = layers.convolve(layers.softmax(logits, 1), 8, 1);
  EXPECT_TRUE(emulates_correctly(finish(layers.builder, {y}), {kHalf}, "gpu_rows"));
}

const Numbers kAwkward = {0,  -0.0, 1,   -1,    2,   -3,    7,    0.5,   2.5,  -2.5,  31,
                          64, -128, 255, 65520, 3e9, -1e19, 6e-8, 1e-40, kInf, -kInf, kNan};

std::vector<Expr> exact_operations(const Expr& a, const Expr& b) {
  const DType type = a.dtype();
  std::vector<Op> ops = {Op::Min, Op::Max, Op::Eq, Op::Ne, Op::Lt, Op::Le};
  if (type != DType::Bool)
    ops.insert(ops.end(), {Op::Neg, Op::Abs, Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Rem});
  if (is_float(type)) ops.insert(ops.end(), {Op::Floor, Op::Ceil, Op::Round, Op::Sqrt});
  if (!is_float(type)) ops.insert(ops.end(), {Op::Not, Op::And, Op::Or, Op::Xor});
  if (is_integer(type)) ops.insert(ops.end(), {Op::FloorDiv, Op::FloorMod, Op::Shl, Op::Shr});
  std::vector<Expr> results;
  for (const Op op : ops) results.push_back(is_unary(op) ? unary(op, b) : binary(op, a, b));
  for (int to = 0; to <= static_cast<int>(DType::Float64); ++to)
    results.push_back(cast(static_cast<DType>(to), b));
  return results;
}

void expect_exact_operations(DType type, bool check_with_nvrtc) {
  const int64_t n = std::ssize(kAwkward);
  GraphBuilder builder;
  const Value x = builder.input("x", type, {n});
  const std::vector<Expr> samples = exact_operations(x({0}), x({1}));
  std::vector<Value> outputs;
  for (size_t c = 0; c < samples.size(); ++c) {
    outputs.push_back(builder.compute(
        {n, n}, [&](const Indices& i) { return exact_operations(x({i[0]}), x({i[1]}))[c]; }));
  }
  const Graph graph = finish(builder, outputs);
  const Tensor input = Tensor::of_floats(type, {n}, kAwkward);
  const std::vector<Tensor> wanted = interpret(graph, {input});
  const std::vector<Tensor> got =
      EmulatedModel(graph, {.check_with_nvrtc = check_with_nvrtc}).run({input});
  for (size_t c = 0; c < samples.size(); ++c) {
    const bool is_extreme = samples[c].op() == Op::Min || samples[c].op() == Op::Max;
    for (int64_t i = 0; i < n * n; ++i) {
      const Scalar a = got[c].get(i);
      const Scalar b = wanted[c].get(i);
      ASSERT_TRUE(a == b || (std::isnan(a.as_float()) && std::isnan(b.as_float())) ||
                  (is_extreme && a.as_float() == 0 && b.as_float() == 0))
          << to_string(samples[c].op()) << " of " << to_string(type) << " "
          << to_string(input.get(i / n)) << ", " << to_string(input.get(i % n)) << " is "
          << to_string(a.dtype()) << " " << to_string(a) << ", not " << to_string(b);
    }
  }
}

TEST(GpuArithmetic, CommonTypesAreExact) {
  for (const DType type : {DType::Float32, DType::Int64, DType::UInt8})
    expect_exact_operations(type, false);
}

TEST(SlowGpuArithmetic, AllTypesAreExact) {
  for (int type = 0; type <= static_cast<int>(DType::Float64); ++type) {
    expect_exact_operations(static_cast<DType>(type), true);
  }
}

}  // namespace
}  // namespace ingot
