// Kernels on bytes and on bfloat16, under random schedules, for each instruction set. Those that
// this processor lacks are emulated.

#include <algorithm>
#include <cmath>

#include "codegen/target/processors.h"
#include "codegen/template_cases.h"
#include "graph/interpreter/recipes.h"
#include "graph/precision/quantized_forms.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

using Features = std::vector<std::string>;

/// Gives the case just these narrow features: the processor's own where it has them.
void plan_for(Case& c, const Features& wanted) {
  Target& target = c.options.target;
  // Wide vectors of emulated products take LLVM long to compile for narrow registers.
  const Target host = parse_target("native");
  if (!wanted.empty()) target.features = host.features;
  target.vector_bytes = std::min(target.vector_bytes, host.vector_bytes);
  std::erase_if(target.features, [&](const std::string& name) {
    return is_narrow_feature(name) && std::ranges::count(wanted, name) == 0;
  });
  target.emulated_features = wanted;
  if (target.plans_for("amx-tile")) target.vector_bytes = 64;
  if (target.plans_for("dotprod") || target.plans_for("bf16")) target.vector_bytes = 16;
  if (target.plans_for("avxvnni")) target.vector_bytes = std::min(target.vector_bytes, 32);
}

std::string name_of(const testing::TestParamInfo<Features>& info) {
  std::string name = info.param.empty() ? "plain" : info.param.back();
  std::erase(name, '-');
  return name;
}

Expr real(double value) { return literal(DType::Float32, value); }

/// Channels first or last in memory, and padded with `fill`.
Value padded_input(Case& c, DType type, const Geometry& g, int64_t channels, const Expr& fill,
                   const std::function<Expr(const Expr&)>& read = std::identity()) {
  const bool is_last = !c.dice.one_in(3);
  const int64_t batch = c.dice.pick<int64_t>({1, 1, 2});
  const Value x = c.operand(type,
                            is_last ? followed_by(followed_by({batch}, g.size), {channels})
                                    : followed_by({batch, channels}, g.size),
                            false);
  const Value image =
      c.builder.compute(static_shape(followed_by({batch, channels}, g.size)), [&](Indices i) {
        if (is_last) std::rotate(i.begin() + 1, i.begin() + 2, i.end());
        return read(x(i));
      });
  return c.builder.compute(static_shape(followed_by({batch, channels}, g.padded())),
                           [&](Indices i) {
                             Expr inside = boolean(true);
                             for (size_t d = 0; d < g.size.size(); ++d) {
                               i[d + 2] = i[d + 2] - g.before[d];
                               inside = inside & ge(i[d + 2], 0) & lt(i[d + 2], g.size[d]);
                             }
                             return guard(inside, image(i), fill);
                           });
}

/// `w` is [output][input][taps], where the input's extent is 1 for a depthwise layer.
Value convolved(Case& c, const Geometry& g, const Value& x, const Value& w, DType sum_type) {
  const Extents& e = w.extents();
  const bool is_depthwise = e[1] != x.extents()[1];
  return c.builder.compute(
      static_shape(followed_by({x.extents()[0], e[0]}, g.output())), [&](const Indices& i) {
        return reduce(Op::Add, static_shape({e.begin() + 1, e.end()}), [&](const Indices& k) {
          Indices filter = k;
          filter.insert(filter.begin(), i[1]);
          return cast(sum_type, x(g.sample(i, is_depthwise ? i[1] : k[0], &k[1]))) *
                 cast(sum_type, w(filter));
        });
      });
}

Geometry three_by_three(Dice& dice, int64_t stride) {
  return {
      {dice.between(9, 33), dice.between(9, 33)}, {3, 3}, {stride, stride}, {1, 1}, {1, 1}, {1, 1}};
}

int64_t some_channels(Dice& dice) {
  return dice.one_in(2) ? dice.between(1, 40) : 16 * dice.between(1, 5);
}

double largest_difference(const Tensor& a, const Tensor& b) {
  const Numbers x = a.to_floats();
  const Numbers y = b.to_floats();
  double largest = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    if (!(std::abs(x[i] - y[i]) <= largest))
      largest = std::isnan(x[i] - y[i]) ? kInf : std::abs(x[i] - y[i]);
  }
  return largest;
}

class ByteKernels : public testing::TestWithParam<Features> {};

INSTANTIATE_TEST_SUITE_P(Each, ByteKernels,
                         testing::Values(Features{}, Features{"avxvnni"},
                                         Features{"avx512vbmi", "avx512vnni"},
                                         Features{"avx512vnni", "amx-tile", "amx-int8"},
                                         Features{"dotprod"}, Features{"dotprod", "i8mm"}),
                         name_of);

TEST_P(ByteKernels, ConvolutionsAreExactOnAllBytes) {
  for_each_case(7, [](Case& c) {
    plan_for(c, GetParam());
    const Geometry g = random_geometry(c.dice, 1);
    const auto type = c.dice.pick<DType>({DType::UInt8, DType::Int8});
    const int64_t channels = std::max<int64_t>(some_channels(c.dice), g.taps[0] > 1 ? 1 : 2);
    const Value x = padded_input(c, type, g, channels, literal(type, 0));
    const Value w = c.operand(c.dice.one_in(5) ? DType::UInt8 : DType::Int8,
                              followed_by({c.dice.between(2, 70), channels}, g.taps), true);
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {convolved(c, g, x, w, DType::Int32)}),
                                   c.options, "contraction"));
  });
}

TEST_P(ByteKernels, ConvolutionsOfRunTimeSizeAreExact) {
  for_each_case(4, [](Case& c) {
    plan_for(c, GetParam());
    const int64_t channels = c.dice.pick<int64_t>({3, 20, 64});
    const int64_t taps = c.dice.pick<int64_t>({1, 3});
    const Shape shape = {c.range(1, 2), c.range(1, 14), c.range(1, 40), channels};
    const Value x = c.builder.ranged_input("x", DType::UInt8, shape);
    const Value image = c.pad(c.swap_axes(c.swap_axes(x, 1, 3), 2, 3), taps / 2, 0);
    const Value w = c.operand(DType::Int8, {c.dice.between(2, 70), channels, taps, taps}, true);
    const Value y =
        c.builder.compute({shape[0], w.shape()[0], shape[1], shape[2]}, [&](const Indices& i) {
          return reduce(Op::Add, {channels, taps, taps}, [&](const Indices& k) {
            return cast(DType::Int32, image({i[0], k[0], i[2] + k[1], i[3] + k[2]})) *
                   cast(DType::Int32, w({i[1], k[0], k[1], k[2]}));
          });
        });
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {y}), c.options, "contraction"));
  });
}

TEST_P(ByteKernels, GroupsWithOnePositionEach) {
  Case c(1);
  plan_for(c, GetParam());
  const Value x = c.operand(DType::UInt8, {18, 2}, false);
  const Value w = c.operand(DType::Int8, {8, 9, 2}, true);
  const Value y = c.builder.compute({8}, [&](const Indices& i) {
    return reduce(Op::Add, {9, 2}, [&](const Indices& k) {
      return cast(DType::Int32, x({floor_div(i[0], 4) * 9 + k[0], k[1]})) *
             cast(DType::Int32, w({i[0], k[0], k[1]}));
    });
  });
  EXPECT_TRUE(compiles_correctly(finish(c.builder, {y}), c.options, "contraction"));
}

// Pairs of such products overflow 16 bits, and the transforms of them come closest to it.
TEST_P(ByteKernels, TheLargestProductsDoNotSaturate) {
  for_each_case(3, [](Case& c) {
    plan_for(c, GetParam());
    c.options.fixed = {{"winograd", 2 * (c.options.schedule_seed % 3)}};
    const Geometry g = three_by_three(c.dice, c.dice.between(1, 2));
    const DType type = c.options.target.plans_for("dotprod") ? DType::Int8 : DType::UInt8;
    const Tensor weights(DType::Int8, {32, 64, 3, 3});
    std::fill_n(weights.data<int8_t>(), weights.count(), INT8_MIN);
    const Value x = padded_input(c, type, g, 64, literal(type, 0));
    const Graph graph =
        finish(c.builder, {convolved(c, g, x, c.builder.constant(weights), DType::Int32)});
    const std::vector<Tensor> inputs = random_inputs(graph, 1);
    std::ranges::fill(inputs[0].bytes(), type == DType::Int8 ? std::byte{0x80} : std::byte{0xFF});
    EXPECT_EQ(largest_difference(run_guarded(graph, inputs, c.options).outputs[0],
                                 interpret(graph, inputs)[0]),
              0);
  });
}

Expr rounded(const Expr& value, double scale, int zero_point) {
  return quantized(value, real(scale), integer_literal(DType::UInt8, zero_point));
}

Expr restored(const Expr& byte, double scale, int zero_point) {
  return dequantized(byte, real(scale), integer_literal(byte.dtype(), zero_point));
}

// Each epilogue is given sums of about 3 in size, and rounds once or as a chain of byte maps.
Expr random_epilogue(int kind, const Expr& x) {
  const auto silu = [](const Expr& v) { return v * unary(Op::Sigmoid, v); };
  switch (kind) {
    case 0: return rounded(maximum(x, real(0)), 0.03, 0);
    case 1: return rounded(clamp(x, real(0), real(6)), 0.04, 7);
    case 2: return rounded(silu(x), 0.11, 3);
    case 3: return rounded(silu(x), 0.02, 14);
    case 4: return rounded(x * real(0.5) * (unary(Op::Erf, x / real(1.4142)) + real(1)), 0.05, 4);
    case 5: return rounded(unary(Op::Sigmoid, x - real(12)), 1e-6, 0);
    default: return rounded(silu(restored(rounded(x, 0.05, 128), 0.05, 128)), 0.06, 5);
  }
}

TEST_P(ByteKernels, AQuantisedLayerIsWithinAStepAndMostlyExact) {
  for_each_case(7, [](Case& c) {
    plan_for(c, GetParam());
    const bool is_depthwise = c.dice.one_in(4);
    const Geometry g =
        is_depthwise || c.dice.one_in(2) ? three_by_three(c.dice, 1) : random_geometry(c.dice, 1);
    const int64_t channels = some_channels(c.dice) + 3;
    const Value x = padded_input(c, DType::UInt8, g, channels, real(0),
                                 [](const Expr& byte) { return restored(byte, 0.02, 121); });
    const Extents filters = followed_by(
        {is_depthwise ? channels : some_channels(c.dice) + 1, is_depthwise ? 1 : channels}, g.taps);
    const Value steps = c.operand(DType::Int8, filters, true);
    const double scale = 0.03 / std::sqrt(product(filters) / filters[0]);
    const std::vector<Axis> axes = make_axes("i", steps.shape());
    const Value w =
        derived_constant("weights", {axes, restored(steps(indices_of(axes)), scale, 0)});
    const int kind = static_cast<int>(c.options.schedule_seed % 7);
    const Value y = c.map(convolved(c, g, x, w, DType::Float32),
                          [&](const Expr& sum) { return random_epilogue(kind, sum); });
    const Graph graph = finish(c.builder, {c.swap_axes(y, 1, y.rank() - 1)});

    const std::vector<Tensor> inputs = random_inputs(graph, 1);
    const RunResult result = run_guarded(graph, inputs, c.options);
    const Tensor want = interpret(graph, inputs)[0];
    EXPECT_LE(largest_difference(result.outputs[0], want), 1) << result.schedules;
    int64_t off = 0;
    for (int64_t i = 0; i < want.count(); ++i)
      off += result.outputs[0].get(i) != want.get(i) ? 1 : 0;
    EXPECT_LE(off, want.count() / 16 + 1) << result.schedules;
  });
}

TEST(ByteKernels, WinogradOnInt16IsExact) {
  for_each_case(4, [](Case& c) {
    plan_for(c, {});
    if (c.options.target.architecture != Target::Architecture::X86_64) GTEST_SKIP();
    const int64_t outputs = 2 * c.dice.between(1, 2);
    c.options.fixed = {{"winograd", outputs}};
    Geometry g = three_by_three(c.dice, c.dice.between(1, 2));
    g.size = {c.dice.between(25, 33), c.dice.between(25, 33)};
    const int64_t channels = 2 * c.dice.between(24, 36);
    const Value x = padded_input(c, DType::UInt8, g, channels, literal(DType::UInt8, 0));
    const Value w = c.operand(DType::Int8, {c.dice.between(48, 70), channels, 3, 3}, true);
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {convolved(c, g, x, w, DType::Int32)}),
                                   c.options, fmt::format("winograd={}", outputs)));
  });
}

class BFloat16Kernels : public testing::TestWithParam<Features> {
 protected:
  static void prepare(Case& c) {
    plan_for(c, GetParam());
    c.options.target.precision = Precision::BFloat16;
  }

  /// The largest error, as a share of the largest result.
  static double error_of(const Graph& graph, const std::vector<Tensor>& inputs, const Case& c) {
    const Tensor want = interpret(graph, inputs)[0];
    return largest_difference(run_guarded(graph, inputs, c.options).outputs[0], want) /
           std::ranges::max(want.to_floats(), {}, [](double x) { return std::abs(x); });
  }
};

INSTANTIATE_TEST_SUITE_P(Each, BFloat16Kernels,
                         testing::Values(Features{"avx512bf16"},
                                         Features{"avx512bf16", "amx-tile", "amx-bf16"},
                                         Features{"bf16"}),
                         name_of);

void make_whole(const Tensor& tensor) {
  for (float& x : std::span(tensor.data<float>(), tensor.count())) x = std::round(x * 20);
}

// Small whole numbers lose nothing in bfloat16, nor their sums in float32.
TEST_P(BFloat16Kernels, ConvolutionsOfWholeNumbersAreExact) {
  for_each_case(8, [](Case& c) {
    prepare(c);
    c.options.limits.fast_algorithms = FastAlgorithms::None;
    const Geometry g = random_geometry(c.dice, 1);
    const int64_t channels = some_channels(c.dice) + 1;
    const Value x = padded_input(c, DType::Float32, g, channels, real(0));
    const Tensor weights =
        random_tensor(DType::Float32, followed_by({c.dice.between(8, 70), channels}, g.taps), 1);
    make_whole(weights);
    const Graph graph =
        finish(c.builder, {convolved(c, g, x, c.builder.constant(weights), DType::Float32)});
    const std::vector<Tensor> inputs = random_inputs(graph, 1);
    make_whole(inputs[0]);
    EXPECT_EQ(error_of(graph, inputs, c), 0);
  });
}

TEST_P(BFloat16Kernels, AChainOfLayersIsRoundedButClose) {
  for_each_case(3, [](Case& c) {
    prepare(c);
    const int64_t channels = some_channels(c.dice) + 16;
    const Value x = c.input({1, 16, c.dice.between(5, 22), c.dice.between(5, 22)});
    const Value first = c.silu(c.convolve(x, channels, 3));
    const Value second = c.add(first, c.silu(c.convolve(first, channels, 3, 1, channels)));
    const Graph graph =
        finish(c.builder, {c.convolve(c.builder.concat({first, second}, 1), 24, 1)});
    const double error = std::abs(error_of(graph, random_inputs(graph, 1), c));
    EXPECT_GT(error, 1e-4);
    EXPECT_LT(error, 0.02);
  });
}

TEST_P(BFloat16Kernels, Attention) {
  for_each_case(3, [](Case& c) {
    prepare(c);
    const AttentionCase a(c);
    Value x = a.scores();
    if (c.dice.one_in(2)) x = a.masked(x, [](const Indices& i) { return lt(i[2], i[3]); });
    const Graph graph = a.weighted_values(c.softmax(x, 3));
    const std::vector<Tensor> inputs = random_inputs(graph, 1);
    EXPECT_NE(run_guarded(graph, inputs, c.options).schedules.find("attention"), std::string::npos);
    EXPECT_LT(std::abs(error_of(graph, inputs, c)), 0.03);
  });
}

}  // namespace
}  // namespace ingot
