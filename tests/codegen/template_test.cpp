// Each template against the interpreter, over random shapes, targets and answers to its choices.
// INGOT_TEST_ROUNDS multiplies the number of cases.

#include <cstdlib>

#include "codegen/guarded_run.h"
#include "graph/pipeline/layers.h"

namespace ingot {
namespace {

struct Case : Layers {
  explicit Case(uint64_t seed) : Layers(seed), options{random_target(dice), {}, seed, {}} {}

  Value operand(DType type, const Extents& extents, bool is_constant) {
    if (!is_constant) return builder.input(builder.unique_name(), type, extents);
    const uint64_t seed = dice.between(0, 1000);
    return builder.constant(is_integer(type) ? random_integers(type, extents, seed)
                                             : random_tensor(type, extents, seed));
  }

  // An image as layers meet one: the model's input, or channels last, whole or a slice.
  Value image(const Extents& extents) {
    if (dice.one_in(3)) return input(extents);
    const int64_t spare = dice.between(0, 3);
    Extents stored = {extents[0]};
    stored.insert(stored.end(), extents.begin() + 2, extents.end());
    stored.push_back(extents[1] + spare);
    const Value x = input(stored);
    const bool has_prologue = dice.one_in(4);
    return builder.compute(static_shape(extents), [&](const Indices& i) {
      Indices index = {i[0]};
      index.insert(index.end(), i.begin() + 2, i.end());
      index.push_back(i[1] + spare);
      return has_prologue ? x(index) * x(index) - 1 : x(index);
    });
  }

  // One of the usual epilogues, then a result that is row-major or a slice of channels.
  Graph finished(Value y) {
    if (y.rank() == 4 && y.dtype() == DType::Float32) {
      if (dice.one_in(2)) y = combine(Op::Add, y, weights({y.extents()[1]}), 1);
      if (dice.one_in(2)) y = dice.one_in(2) ? relu(y) : silu(y);
      if (dice.one_in(3)) y = add(y, input(y.extents()));
      if (dice.one_in(2)) y = swap_axes(builder.concat({input(y.extents()), y}, 1), 1, 3);
    }
    return finish(builder, {y});
  }

  RunOptions options;
};

struct Geometry {
  Extents size, taps, stride, dilation, before, after;

  Extents padded() const {
    Extents result;
    for (size_t d = 0; d < size.size(); ++d) result.push_back(before[d] + size[d] + after[d]);
    return result;
  }
  Extents output() const {
    Extents result = padded();
    for (size_t d = 0; d < size.size(); ++d) {
      result[d] = (result[d] - (taps[d] - 1) * dilation[d] - 1) / stride[d] + 1;
    }
    return result;
  }
  Indices sample(const Indices& output, const Expr& channel, const Expr* tap) const {
    Indices index = {output[0], channel};
    for (size_t d = 0; d < size.size(); ++d)
      index.push_back(output[d + 2] * stride[d] + tap[d] * dilation[d]);
    return index;
  }
};

Geometry random_geometry(Dice& dice, int64_t fewest_taps) {
  Geometry g;
  const auto rank = dice.pick<int64_t>({1, 2, 2, 2, 2, 3});
  for (int64_t d = 0; d < rank; ++d) {
    g.taps.push_back(dice.between(fewest_taps, rank == 3 ? 3 : 5));
    g.stride.push_back(dice.pick<int64_t>({1, 1, 2, 3}));
    g.dilation.push_back(dice.pick<int64_t>({1, 1, 1, 2}));
    g.size.push_back((g.taps[d] - 1) * g.dilation[d] + g.stride[d] +
                     dice.between(1, 60 / rank / rank));
    g.before.push_back(dice.between(0, 2));
    g.after.push_back(dice.between(0, 2));
  }
  return g;
}

Extents followed_by(Extents front, const Extents& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Value padded_image(Case& c, const Geometry& g, int64_t channels, double fill) {
  const int64_t batch = c.dice.pick<int64_t>({1, 1, 2});
  const Value x = c.image(followed_by({batch, channels}, g.size));
  return c.builder.compute(static_shape(followed_by({batch, channels}, g.padded())),
                           [&](Indices i) {
                             Expr inside = boolean(true);
                             for (size_t d = 0; d < g.size.size(); ++d) {
                               i[d + 2] = i[d + 2] - g.before[d];
                               inside = inside & ge(i[d + 2], 0) & lt(i[d + 2], g.size[d]);
                             }
                             return guard(inside, x(i), literal(x.dtype(), fill));
                           });
}

Value convolution(Case& c, const Geometry& g, int64_t groups, int64_t in, int64_t out,
                  bool has_constant_weights = true) {
  const Value x = padded_image(c, g, groups * in, 0);
  const Value w =
      c.operand(DType::Float32, followed_by({groups * out, in}, g.taps), has_constant_weights);
  const Shape shape = static_shape(followed_by({x.extents()[0], groups * out}, g.output()));
  return c.builder.compute(shape, [&](const Indices& i) {
    return reduce(Op::Add, static_shape(followed_by({in}, g.taps)), [&](const Indices& k) {
      Indices filter = k;
      filter.insert(filter.begin(), i[1]);
      return x(g.sample(i, floor_div(i[1], out) * in + k[0], &k[1])) * w(filter);
    });
  });
}

void for_each_case(uint64_t count, const std::function<void(Case&)>& check) {
  const char* rounds = std::getenv("INGOT_TEST_ROUNDS");
  if (rounds != nullptr) count *= std::stoul(rounds);
  for (uint64_t seed = 1; seed <= count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Case c(seed);
    check(c);
  }
}

TEST(ContractionTemplate, Convolutions) {
  for_each_case(40, [](Case& c) {
    const Geometry g = random_geometry(c.dice, 1);
    const auto groups = c.dice.pick<int64_t>({1, 1, 1, 2, 3});
    const int64_t in = c.dice.between(2, 20);
    const int64_t out = c.dice.between(2, 50);
    const bool is_constant = g.output().back() < 4 || !c.dice.one_in(5);
    const Value y = convolution(c, g, groups, in, out, is_constant);
    EXPECT_TRUE(compiles_correctly(c.finished(y), c.options, "contraction"));
  });
}

TEST(ContractionTemplate, MatrixProducts) {
  for_each_case(40, [](Case& c) {
    const auto type =
        c.dice.pick<DType>({DType::Float32, DType::Float32, DType::Float32, DType::Float64,
                            DType::Float16, DType::BFloat16, DType::Int32, DType::Int64});
    const bool is_constant = c.dice.one_in(2);
    const int64_t batch = c.dice.between(1, 3);
    const int64_t rows = c.dice.between(is_constant ? 1 : 4, 130);
    const int64_t columns = c.dice.between(4, 90);
    const int64_t depth = c.dice.between(2, 70);
    const bool flips_a = c.dice.one_in(3);
    const bool flips_b = c.dice.one_in(3);
    const int64_t b_batch = c.dice.one_in(2) ? batch : 1;
    const Value a =
        c.operand(type, flips_a ? Extents{batch, depth, rows} : Extents{batch, rows, depth}, false);
    const Value b = c.operand(
        type, flips_b ? Extents{b_batch, columns, depth} : Extents{b_batch, depth, columns},
        is_constant);
    const Value y = c.builder.compute({batch, rows, columns}, [&](const Indices& i) {
      return cast(type, reduce(Op::Add, {depth}, [&](const Indices& k) {
                    const Expr n = b_batch > 1 ? i[0] : 0;
                    const Expr left = flips_a ? a({i[0], k[0], i[1]}) : a({i[0], i[1], k[0]});
                    const Expr right = flips_b ? b({n, i[2], k[0]}) : b({n, k[0], i[2]});
                    return cast(accumulator_type(type), left) * cast(accumulator_type(type), right);
                  }));
    });
    EXPECT_TRUE(compiles_correctly(c.finished(y), c.options, "contraction"));
  });
}

Value winograd_convolution(Case& c, int64_t stride) {
  const auto pair = [&](int64_t low, int64_t high) {
    return Extents{c.dice.between(low, high), c.dice.between(low, high)};
  };
  const Geometry g{pair(17, 33), {3, 3}, {stride, stride}, {1, 1}, pair(0, 2), pair(0, 2)};
  const int64_t in = c.dice.between(30, 45);
  return convolution(c, g, 1, in, c.dice.between(30, 55));
}

TEST(ContractionTemplate, Winograd) {
  for_each_case(25, [](Case& c) {
    const int64_t stride = c.dice.between(1, 2);
    const int64_t outputs = 2 * c.dice.between(1, stride == 1 ? 3 : 2);
    c.options.fixed = {{"winograd", outputs}};
    EXPECT_TRUE(compiles_correctly(c.finished(winograd_convolution(c, stride)), c.options,
                                   fmt::format("winograd={}", outputs)));
  });
}

TEST(ContractionTemplate, WinogradOnHalfAVectorOfChannels) {
  for_each_case(8, [](Case& c) {
    c.options.target.vector_bytes = 64;
    c.options.fixed = {{"winograd", 4}};
    const Geometry g{
        {c.dice.between(17, 33), c.dice.between(17, 33)}, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
    const auto in = c.dice.pick<int64_t>({8, 16, 20});
    const Value y = convolution(c, g, 1, in, in == 8 ? c.dice.pick<int64_t>({8, 16}) : 8);
    EXPECT_TRUE(compiles_correctly(c.finished(y), c.options, "winograd=4"));
  });
}

// Only large tensors are fetched ahead, so a small cache stands in for them. An index that is
// worked out ahead must not read past its buffer.
TEST(ContractionTemplate, PrefetchingTheNextBlock) {
  for_each_case(12, [](Case& c) {
    c.options.target.l1_cache_bytes = 256;
    c.options.target.l2_cache_bytes = 16 << 10;
    c.options.fixed = {{"prefetch_data", 1}};
    Value y = winograd_convolution(c, c.dice.between(1, 2));
    if (c.dice.one_in(2)) {
      const Value order =
          c.builder.constant(random_tensor(DType::Int64, {y.extents()[2]}, 1, 0, 3));
      const Value rows = c.builder.compute(y.shape(), [&](const Indices& i) {
        return y({i[0], i[1], checked_index(order({i[2]}), y.extents()[2]), i[3]});
      });
      y = c.convolve(rows, 16, 3);
    }
    EXPECT_TRUE(compiles_correctly(c.finished(y), c.options, "prefetch_data=1"));
  });
}

TEST(ContractionTemplate, Strassen) {
  for_each_case(12, [](Case& c) {
    c.options.fixed = {{"strassen", 1}};
    c.options.limits.fast_algorithms = FastAlgorithms::All;
    c.options.forces_fast_algorithms = true;
    const Extents size = {c.dice.between(3, 4), c.dice.between(40, 45)};
    const Geometry g{size, {1, 1}, {1, 1}, {1, 1}, {0, c.dice.between(0, 1)}, {0, 0}};
    const int64_t in = 2 * c.dice.between(80, 99);
    const Value y = convolution(c, g, 1, in, 2 * c.dice.between(80, 99));
    EXPECT_TRUE(compiles_correctly(c.finished(y), c.options, "strassen=1"));
  });
}

TEST(ContractionTemplate, StrassenKeepsASmallColumnAccurateBesideLargeOnes) {
  constexpr int64_t kSize = 128;
  Case c(1);
  const Tensor weights = random_tensor(DType::Float32, {kSize, kSize}, 1);
  for (int64_t k = 0; k < kSize; ++k) {
    weights.data<float>()[k * kSize] *= 1e-6F;
    weights.data<float>()[k * kSize + 1] = 0;
  }
  const Value x = c.input({kSize, kSize});
  const Value w = c.builder.constant(weights);
  const Graph graph = finish(c.builder, {c.builder.compute({kSize, kSize}, [&](const Indices& i) {
                               return reduce(Op::Add, {kSize}, [&](const Indices& k) {
                                 return x({i[0], k[0]}) * w({k[0], i[1]});
                               });
                             })});
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  const RunResult result = run_guarded(graph, inputs,
                                       {.limits = {FastAlgorithms::All},
                                        .fixed = {{"strassen", 1}},
                                        .forces_fast_algorithms = true});
  ASSERT_NE(result.schedules.find("strassen=1"), std::string::npos);
  const Numbers got = result.outputs[0].to_floats();
  const Numbers want = interpret(graph, inputs)[0].to_floats();
  for (int64_t row = 0; row < kSize; ++row) {
    EXPECT_NEAR(got[row * kSize], want[row * kSize], 1e-10);
    EXPECT_EQ(got[row * kSize + 1], 0);
  }
}

TEST(ContractionTemplate, LimitsRuleOutWinograd) {
  const auto schedules = [](const AlgorithmLimits& limits) {
    Case c(1);
    const Graph graph = c.finished(winograd_convolution(c, 1));
    c.options.limits = limits;
    c.options.schedule_seed = 0;
    c.options.fixed = {{"winograd", 4}};
    return run_guarded(graph, random_inputs(graph, 1), c.options).schedules;
  };
  EXPECT_NE(schedules({.max_weight_growth = 4}).find("winograd=4"), std::string::npos);
  EXPECT_EQ(schedules({.max_weight_growth = 3.9}).find("winograd=4"), std::string::npos);
  EXPECT_EQ(schedules({.fast_algorithms = FastAlgorithms::None}).find("winograd"),
            std::string::npos);
}

// Windows that lie apart share no loads, and are left to the generic kernel.
const char* template_for(const Geometry& g) {
  for (size_t d = 0; d < g.size.size(); ++d) {
    if (g.stride[d] <= (g.taps[d] - 1) * g.dilation[d]) return "window";
  }
  return "generic";
}

TEST(WindowTemplate, DepthwiseConvolutions) {
  for_each_case(25, [](Case& c) {
    const Geometry g = random_geometry(c.dice, 2);
    const int64_t channels = c.dice.between(4, 80);
    const Value y = convolution(c, g, channels, 1, 1, !c.dice.one_in(4));
    EXPECT_TRUE(compiles_correctly(c.finished(y), c.options, template_for(g)));
  });
}

TEST(WindowTemplate, Pooling) {
  for_each_case(25, [](Case& c) {
    const Geometry g = random_geometry(c.dice, 2);
    const Op combiner = c.dice.pick<Op>({Op::Max, Op::Add});
    const Value x = padded_image(c, g, c.dice.between(4, 80), combiner == Op::Max ? -2 : 0);
    const Shape shape = static_shape(followed_by({x.extents()[0], x.extents()[1]}, g.output()));
    const Value y = c.builder.compute(shape, [&](const Indices& i) {
      return reduce(combiner, static_shape(g.taps),
                    [&](const Indices& k) { return x(g.sample(i, i[1], k.data())); });
    });
    EXPECT_TRUE(compiles_correctly(c.finished(y), c.options, template_for(g)));
  });
}

// [batch, head, position, feature], with the heads or the positions outermost.
Value sequences(Case& c, const Extents& extents) {
  const int outer = static_cast<int>(c.dice.between(1, 3));
  Extents stored = extents;
  std::swap(stored[2], stored[outer]);
  return outer == 2 ? c.input(extents) : c.swap_axes(c.input(stored), 2, outer);
}

struct AttentionCase {
  explicit AttentionCase(Case& c)
      : c(c),
        heads(c.dice.between(1, 3)),
        queries(c.dice.between(32, 90)),
        keys(c.dice.between(16, 150)) {}

  Value scores() const {
    const int64_t depth = c.dice.between(2, 20);
    const Value q = sequences(c, {2, heads, queries, depth});
    const Value k = sequences(c, {2, heads, keys, depth});
    return c.builder.compute({2, heads, queries, keys}, [&](const Indices& i) {
      return reduce(Op::Add, {depth},
                    [&](const Indices& d) {
                      return q({i[0], i[1], i[2], d[0]}) * k({i[0], i[1], i[3], d[0]});
                    }) *
             literal(DType::Float32, 3);
    });
  }

  Value masked(const Value& x, const std::function<Expr(const Indices&)>& is_hidden) const {
    return c.builder.compute(x.shape(), [&](const Indices& i) {
      return select(is_hidden(i), literal(DType::Float32, -std::numeric_limits<double>::infinity()),
                    x(i));
    });
  }

  Graph weighted_values(const Value& weights) const {
    const int64_t features = c.dice.between(4, 40);
    const Value v = sequences(c, {2, heads, keys, features});
    return c.finished(c.builder.compute({2, heads, queries, features}, [&](const Indices& i) {
      return reduce(Op::Add, {keys}, [&](const Indices& k) {
        return weights({i[0], i[1], i[2], k[0]}) * v({i[0], i[1], k[0], i[3]});
      });
    }));
  }

  Case& c;
  int64_t heads, queries, keys;
};

TEST(AttentionTemplate, WithEachKindOfMask) {
  for_each_case(20, [](Case& c) {
    const AttentionCase a(c);
    Value x = a.scores();
    if (c.dice.one_in(2)) x = c.combine(Op::Add, x, c.weights({a.keys}), 3);
    if (c.dice.one_in(3)) x = a.masked(x, [](const Indices& i) { return lt(i[2], i[3]); });
    if (c.dice.one_in(3)) {
      const Value mask = c.input({a.queries, a.keys});
      x = a.masked(x, [&](const Indices& i) {
        return gt(mask({i[2], i[3]}), literal(DType::Float32, 0.5));
      });
    }
    EXPECT_TRUE(compiles_correctly(a.weighted_values(c.softmax(x, 3)), c.options, "attention"));
  });
}

// Early queries see only the last keys, and the last queries see none, which gives NaN.
TEST(AttentionTemplate, WholeBlocksOfKeysMayBeMaskedOut) {
  for_each_case(5, [](Case& c) {
    c.options.target.l1_cache_bytes = 2 << 10;
    const AttentionCase a(c);
    const Value x =
        a.masked(a.scores(), [&](const Indices& i) { return lt(i[3], i[2] + a.keys - 12); });
    EXPECT_TRUE(compiles_correctly(a.weighted_values(c.softmax(x, 3)), c.options, "attention"));
  });
}

TEST(AttentionTemplate, LeavesNearMissesToSeparateKernels) {
  for_each_case(9, [](Case& c) {
    AttentionCase a(c);
    a.keys = a.queries;
    const Value x = a.scores();
    const int64_t miss = static_cast<int64_t>(c.options.schedule_seed % 3);
    // Over the queries; with something after it; and with the scores used again.
    const Value weights = miss == 0   ? c.softmax(x, 2)
                          : miss == 1 ? c.silu(c.softmax(x, 3))
                                      : c.add(c.softmax(x, 3), x);
    EXPECT_TRUE(compiles_correctly(a.weighted_values(weights), c.options, "contraction"));
  });
}

Extents random_extents(Dice& dice) {
  return {dice.between(1, 3), dice.between(2, 40), dice.between(2, 20), dice.between(2, 40)};
}

TEST(RowsTemplate, SoftmaxAlongEachAxis) {
  for_each_case(25, [](Case& c) {
    const Value x = c.image(random_extents(c.dice));
    const Value y = c.softmax(x, static_cast<int>(c.dice.between(1, 3)));
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {y}), c.options, "rows"));
  });
}

TEST(GenericTemplate, Reductions) {
  for_each_case(30, [](Case& c) {
    const Value x = c.image(random_extents(c.dice));
    const Op combiner = c.dice.pick<Op>({Op::Add, Op::Max, Op::Min});
    const int64_t reduced = c.dice.between(1, 15);
    Shape kept;
    Shape over;
    for (int d = 0; d < 4; ++d) ((reduced >> d & 1) != 0 ? over : kept).push_back(x.shape()[d]);
    const Value y = c.builder.compute(kept, [&](const Indices& i) {
      return reduce(combiner, over, [&](const Indices& k) {
        Indices index;
        auto next_kept = i.begin();
        auto next_reduced = k.begin();
        for (int d = 0; d < 4; ++d)
          index.push_back((reduced >> d & 1) != 0 ? *next_reduced++ : *next_kept++);
        return x(index) + 2;
      });
    });
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {y}), c.options, "generic"));
  });
}

TEST(GenericTemplate, ChainsOfViews) {
  for_each_case(40, [](Case& c) {
    Value x = c.image(random_extents(c.dice));
    for (int64_t steps = c.dice.between(1, 3); steps > 0; --steps) {
      const auto axis = static_cast<int>(c.dice.between(1, 3));
      const Extents e = x.extents();
      switch (c.dice.between(0, 5)) {
        case 0: x = c.swap_axes(x, axis, 3); break;
        case 1: x = c.pad(x, c.dice.between(1, 9), 7); break;
        case 2: x = c.upsample(x, axis); break;
        case 3: x = c.reshape(x, {e[0], e[3], e[1], e[2]}); break;
        case 4: x = c.slice(x, axis, e[axis] - 1, e[axis], -1); break;
        default: x = c.slice(x, axis, 0, (e[axis] + 1) / 2, 2);
      }
    }
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {c.relu(x)}), c.options, "generic"));
  });
}

TEST(GenericTemplate, SizesThatDependOnData) {
  for_each_case(15, [](Case& c) {
    const Value x = c.input({c.dice.between(1, 40), c.dice.between(1, 40)});
    const Value zero_or_one = c.operand(DType::Int64, {}, false);
    Shape shape = x.shape();
    Dim& dim = shape[c.dice.between(0, 1)];
    dim = c.builder.dimension(zero_or_one({}) + c.dice.between(0, dim.bound), dim.bound);
    const Value part = c.builder.compute(shape, [&](const Indices& i) { return x(i) + 2; });
    const Value sums = c.builder.compute({shape[0]}, [&](const Indices& i) {
      return reduce(Op::Add, {shape[1]}, [&](const Indices& k) { return part({i[0], k[0]}); });
    });
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {part, sums}), c.options, "generic"));
  });
}

TEST(GenericTemplate, AnIndexOutOfRangeIsAFaultAndNoStrayAccess) {
  for (const int64_t bad : {-1L, 5L, 1L << 40}) {
    GraphBuilder builder;
    const Value table = builder.input("table", DType::Float32, {5});
    const Value index = builder.input("index", DType::Int64, {19});
    const Graph graph = finish(builder, {builder.compute({19}, [&](const Indices& i) {
                                 return table({checked_index(index(i), 5)});
                               })});
    const Tensor indices = random_tensor(DType::Int64, {19}, 1, 0, 4);
    const std::vector<Tensor> inputs = {random_tensor(DType::Float32, {5}, 1), indices};
    EXPECT_FALSE(run_guarded(graph, inputs).faulted);
    indices.set(11, Scalar::of_integer(DType::Int64, bad));
    EXPECT_TRUE(run_guarded(graph, inputs).faulted);
  }
}

TEST(GenericTemplate, ALongSumKeepsItsDigits) {
  constexpr int64_t kCount = 1 << 22;
  GraphBuilder builder;
  const Value x = builder.input("x", DType::Float32, {kCount});
  const Graph graph =
      finish(builder, {builder.compute({}, [&](const Indices&) {
               return reduce(Op::Add, {kCount}, [&](const Indices& k) { return x(k); });
             })});
  const Tensor tenths(DType::Float32, {kCount});
  std::fill_n(tenths.data<float>(), kCount, 0.1F);
  EXPECT_EQ(run_guarded(graph, {tenths}).outputs[0].data<float>()[0], 0.1F * kCount);
}

TEST(Kernels, EqualTasksKeepTheirOwnConstants) {
  Case c(1);
  const Value x = c.input({1, 3, 4, 4});
  const Value y = c.combine(Op::Add, c.convolve(x, 5, 1), c.weights({5}), 1);
  const Value z = c.combine(Op::Add, c.convolve(x, 5, 1), c.weights({5}), 1);
  const Graph graph = finish(c.builder, {y, z});
  const std::string schedules = run_guarded(graph, random_inputs(graph, 1)).schedules;
  EXPECT_EQ(std::count(schedules.begin(), schedules.end(), '\n'), 1);
  EXPECT_TRUE(compiles_correctly(graph, {}));
}

TEST(Kernels, WholeRandomGraphs) {
  for_each_case(30, [](Case& c) {
    EXPECT_TRUE(compiles_correctly(random_graph(c.options.schedule_seed), c.options));
  });
}

}  // namespace
}  // namespace ingot
