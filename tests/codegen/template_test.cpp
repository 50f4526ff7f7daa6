// Each template against the interpreter, over random shapes, targets and answers to its choices.

#include "codegen/template_cases.h"

namespace ingot {
namespace {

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

TEST(ContractionTemplate, WideDilations) {
  for_each_case(6, [](Case& c) {
    const int64_t gap = c.dice.between(4, 12);
    const Geometry g{{c.dice.between(5, 20), c.dice.between(5, 20)},
                     {3, 3},
                     {1, 1},
                     {gap, gap},
                     {gap, gap},
                     {gap, gap}};
    c.options.fixed = {{"mosaic", 0}, {"unfold", 1}};
    EXPECT_TRUE(compiles_correctly(c.finished(convolution(c, g, 1, 9, 33)), c.options, "unfold=1"));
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

TEST(ContractionTemplate, DilatedConvolutionsAsAMosaic) {
  for_each_case(24, [](Case& c) {
    const Extents dilation = {c.dice.between(2, 14), c.dice.between(1, 6)};
    const Extents before = c.dice.one_in(3) ? Extents{dilation[0] + 1, dilation[1] - 1} : dilation;
    const Extents size = {c.dice.between(4, 20), c.dice.between(6, 20)};
    const Geometry g{size, {3, 3}, {1, 1}, dilation, before, dilation};
    c.options.fixed = {{"mosaic", 1}};
    c.options.forces_fast_algorithms = true;
    const Value y = convolution(c, g, 1, c.dice.between(8, 20), c.dice.between(8, 40));
    EXPECT_TRUE(compiles_correctly(c.finished(y), c.options, "mosaic=1"));
  });
}

TEST(ContractionTemplate, AnOutputWithItsChannelsFirstIsTurned) {
  for_each_case(6, [](Case& c) {
    const Extents size = {c.dice.between(20, 30), c.dice.between(20, 30)};
    const Geometry g{size, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
    c.options.fixed = {{"turn_output", 1}};
    const Value y = c.silu(convolution(c, g, 1, 5, c.dice.between(24, 40)));
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {y}), c.options, "turn_output=1"));
  });
}

TEST(GenericTemplate, ShortRowsAreInterleaved) {
  for_each_case(12, [](Case& c) {
    const Extents extents = {c.dice.between(1, 3), c.dice.between(2, 4), c.dice.between(5, 70)};
    const Value y = c.swap_axes(c.relu(c.input(extents)), 1, 2);
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {y}), c.options, "generic"));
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

// Items that overlap may differ in whether they know an element to be padding.
TEST(WindowTemplate, AFunctionOfPaddingHasTheBitsOfThatOfData) {
  for_each_case(12, [](Case& c) {
    const Value x = c.input({4, 2});
    const Expr fill = literal(DType::Float32, -0.013 * static_cast<double>(c.dice.between(1, 300)));
    const Value padded = c.builder.compute({4, 7}, [&](const Indices& i) {
      return guard(ge(i[1], 2) & lt(i[1], 4), x({i[0], i[1] - 2}), fill);
    });
    const Value y = c.builder.compute({4, 5}, [&](const Indices& i) {
      return reduce(Op::Add, {3}, [&](const Indices& k) { return padded({i[0], i[1] + k[0]}); }) *
             unary(Op::Sigmoid, padded({i[0], i[1] + 1}));
    });
    const Tensor data = floats({4, 2}, Numbers(8, fill.constant().as_float()));
    const Numbers results =
        run_guarded(finish(c.builder, {y}), {data}, c.options).outputs[0].to_floats();
    EXPECT_EQ(results, Numbers(20, results[0]));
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
