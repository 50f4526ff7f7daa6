#include <set>

#include "graph/helpers.h"
#include "graph/interpreter/columns.h"

namespace ingot {
namespace {

using Element = std::function<Expr(const Value&, const Indices&)>;

/// The result of one Compute over one input.
Tensor computed(const Tensor& input, const Shape& shape, const Element& element) {
  GraphBuilder builder;
  const Value x = builder.input("x", input.dtype(), input.extents());
  const Value y = builder.compute(shape, [&](const Indices& i) { return element(x, i); });
  return interpret(finish(builder, {y}), {input})[0];
}

/// `value` in a form that no fast path recognises.
Expr disguised(const Expr& value) { return maximum(value, Expr(Scalar::lowest(value.dtype()))); }

TEST(Interpreter, MultipliesMatrices) {
  const Tensor gram = computed(floats({2, 3}, {1, 2, 3, 4, 5, 6}), {2, 2}, [](auto& x, auto& i) {
    const auto term = [&](const Indices& k) { return x({i[0], k[0]}) * x({i[1], k[0]}); };
    return reduce(Op::Add, {3}, term) + x({i[0], 0});
  });
  EXPECT_EQ(gram.to_floats(), Numbers({15, 33, 36, 81}));
}

TEST(Interpreter, SumsFloatsInDouble) {
  const Tensor sum = computed(floats({3}, {1e9, 1, -1e9}), {},
                              [](auto& x, auto&) { return reduce(Op::Add, {3}, x); });
  EXPECT_EQ(sum.to_floats(), Numbers{1});
}

TEST(Interpreter, ReducesOverAnExtentThatVariesByElement) {
  const Tensor largest = computed(floats({4}, {-3, -1, -2, 7}), {5}, [](auto& x, auto& i) {
    const Axis k(index_variable("k", 4), i[0]);
    return reduce(Op::Max, {k}, x({k.variable}));
  });
  EXPECT_EQ(largest.to_floats(), Numbers({-kInf, -3, -1, -1, 7}));
}

TEST(Interpreter, GuardProtectsALoadAndSelectDoesNot) {
  const auto padded = [](auto choose) {
    return computed(floats({2}, {5, 6}), {4}, [&](auto& x, auto& i) {
      return choose(ge(i[0], 1), choose(lt(i[0], 3), x({i[0] - 1}), 8), 9);
    });
  };
  EXPECT_EQ(padded(guard).to_floats(), Numbers({9, 5, 6, 8}));
  EXPECT_THROW(padded([](const Expr& c, const Expr& a, const Expr& b) { return select(c, a, b); }),
               InternalError);
}

TEST(Interpreter, ALoadThatIsGuardedOnceIsStillCheckedElsewhere) {
  const Element element = [](auto& x, auto& i) { return guard(lt(i[0], 2), x(i), 0) + x(i); };
  EXPECT_THROW(computed(floats({2}, {5, 6}), {3}, element), InternalError);
}

TEST(Interpreter, FastPathsRefuseStrayLoadsToo) {
  const Tensor data = floats({2, 2}, {1, 2, 3, 4});
  const Element view = [](auto& x, auto& i) { return x({0, i[0] + 1}); };
  const Element sum = [](auto& x, auto& i) {
    return reduce(Op::Add, {2}, [&](auto& k) { return x({0, i[0] + k[0]}) * x({1, k[0]}); });
  };
  EXPECT_THROW(computed(data, {2}, view), InternalError);
  EXPECT_THROW(computed(data, {2}, sum), InternalError);
}

TEST(Interpreter, AnIndexOutOfRangeIsTheUsersError) {
  const Element follow = [](auto& x, auto& i) {
    return guard(ne(x(i), 99), x({checked_index(x(i), 3)}), -1);
  };
  EXPECT_EQ(computed(integers({3}, {2, 99, 0}), {3}, follow).to_floats(), Numbers({0, -1, 2}));
  EXPECT_THROW(computed(integers({3}, {2, 3, 0}), {3}, follow), UserError);
  EXPECT_THROW(computed(integers({3}, {2, -1, 0}), {3}, follow), UserError);
}

TEST(Interpreter, RefusesWrongInputs) {
  GraphBuilder builder;
  const Graph graph = finish(builder, {builder.input("x", DType::Float32, {2})});
  EXPECT_THROW(interpret(graph, {}), UserError);
  EXPECT_THROW(interpret(graph, {floats({1}, {1})}), UserError);
  EXPECT_THROW(interpret(graph, {integers({2}, {1, 2})}), UserError);
}

TEST(Interpreter, ViewsAgreeWithThePlainPath) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Dice dice(seed);
    const auto type = dice.pick<DType>({DType::Int8, DType::Float16, DType::Float32, DType::Int64});
    const Tensor data = random_tensor(type, {9, 9, 9}, seed, -100, 100);
    const Shape shape = {dice.between(1, 4), dice.between(1, 4), dice.between(1, 4)};
    const Extents axis = {dice.between(0, 2), dice.between(0, 2), dice.between(0, 2)};
    const int64_t step = dice.between(0, 2);
    const Element view = [&](auto& x, auto& i) {
      return x({8 - i[axis[0]] * 2, i[axis[1]] * step + 1, i[axis[2]]});
    };
    const Element plain = [&](auto& x, auto& i) { return disguised(view(x, i)); };
    EXPECT_EQ(computed(data, shape, view).to_floats(), computed(data, shape, plain).to_floats());
  }
}

TEST(Interpreter, ConvolutionsAgreeWithThePlainPath) {
  const std::vector<std::pair<DType, DType>> types = {
      {DType::Float32, DType::Float32}, {DType::Float16, DType::Float32},
      {DType::Float64, DType::Float64}, {DType::Int8, DType::Int32},
      {DType::Int8, DType::Int8},       {DType::Int64, DType::Int64}};
  for (uint64_t seed = 0; seed < 120; ++seed) {
    Dice dice(seed);
    const DType stored = types[seed % types.size()].first;
    const DType summed = types[seed % types.size()].second;
    const int64_t groups = dice.between(1, 3);
    const int64_t inputs = dice.between(1, 3);
    const int64_t outputs = dice.one_in(8) ? 270 : dice.between(1, 4);
    const int64_t width = dice.one_in(8) ? 300 : dice.between(1, 7);
    const int64_t taps = dice.between(1, 3);
    const int64_t stride = dice.between(1, 2);
    const int64_t dilation = dice.between(1, 2);
    GraphBuilder builder;
    const Value x = builder.input("x", stored, {2, groups * inputs, width * stride + 4});
    const Value w = builder.input("w", stored, {groups * outputs, inputs, taps});
    const auto convolve = [&](bool plainly) {
      return builder.compute({2, groups * outputs, width}, [&](const Indices& i) {
        return 3 + reduce(Op::Add, {inputs, taps}, [&](const Indices& k) {
                 const Expr pixel = x({i[0], floor_div(i[1], outputs) * inputs + k[0],
                                       i[2] * stride + k[1] * dilation});
                 const Expr term = cast(summed, pixel) * cast(summed, w({i[1], k[0], k[1]}));
                 return plainly ? disguised(term) : term;
               });
      });
    };
    const double size = stored == DType::Int64 ? 1e12 : 100;
    const std::vector<Tensor> results =
        interpret(finish(builder, {convolve(false), convolve(true)}),
                  {random_tensor(stored, x.extents(), seed, -size, size),
                   random_tensor(stored, w.extents(), seed + 999, -size, size)});
    EXPECT_TRUE(matches(results[0], results[1])) << "seed " << seed;
  }
}

TEST(Interpreter, QuickLoopsAgreeWithScalars) {
  const Numbers samples = {0, 1, -1, 2, -7, 0.1, 3e38, 1e-40, -0x1p63, 0x1p62, kInf, -kInf};
  const std::vector<Op> common = {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Min,
                                  Op::Max, Op::Eq,  Op::Lt,  Op::Le};
  for (const DType type : {DType::Int64, DType::Float32, DType::Float64}) {
    std::vector<Op> ops = common;
    if (!is_float(type)) ops.insert(ops.end(), {Op::FloorDiv, Op::FloorMod, Op::And, Op::Or});
    for (const Op op : ops) {
      for (const double first : samples) {
        for (const double second : samples) {
          const Scalar a = Scalar::of_float(type, first);
          const Scalar b = Scalar::of_float(type, second);
          std::vector<int64_t> bits = {a.bits(), b.bits(), 0};
          const Column all = bits;
          apply_binary(op, type, all.first(1), all.subspan(1, 1), all.last(1));
          ASSERT_EQ(bits[2], apply(op, a, b).bits()) << to_string(op) << first << " " << second;
        }
      }
    }
  }
}

TEST(Compare, HoldsEachTypeToItsBound) {
  const auto agree = [](DType type, const Numbers& got, const Numbers& want) {
    return compare(Tensor::of_floats(type, {2}, got), Tensor::of_floats(type, {2}, want)).matches;
  };
  EXPECT_TRUE(agree(DType::Float32, {3, 4.0004}, {3, 4}));
  EXPECT_FALSE(agree(DType::Float32, {3, 4.0006}, {3, 4}));
  EXPECT_TRUE(agree(DType::Float32, {4e-7, 0}, {0, 0}));
  EXPECT_FALSE(agree(DType::Float32, {5e-7, 0}, {0, 0}));
  EXPECT_TRUE(agree(DType::Float16, {3, 4.016}, {3, 4}));
  EXPECT_FALSE(agree(DType::Float16, {3, 4.03}, {3, 4}));
  EXPECT_FALSE(agree(DType::Float64, {3e300, 4.000001e300}, {3e300, 4e300}));
  EXPECT_TRUE(agree(DType::Float32, {kNan, kInf}, {kNan, kInf}));
  EXPECT_FALSE(agree(DType::Float32, {kNan, 1}, {1, 1}));
  EXPECT_FALSE(agree(DType::Float32, {-kInf, 1}, {kInf, 1}));
  EXPECT_FALSE(agree(DType::Float32, {kInf, 2}, {kInf, 1}));
  EXPECT_FALSE(compare(integers({}, {(1L << 62) + 1}), integers({}, {1L << 62})).matches);
  EXPECT_FALSE(compare(floats({1, 2}, {1, 2}), floats({2}, {1, 2})).matches);
  EXPECT_TRUE(compare(floats({2, 2}, {1, 2, 9, 4}), floats({2, 2}, {1, 2, 3, 4}))
                  .description.ends_with("worst at [1, 0]: got 9, want 3"));
}

TEST(RandomTensor, IsSeededAndFillsItsRange) {
  const auto draw = [](uint64_t seed) {
    return random_tensor(DType::UInt8, {200}, seed, -5, 3).to_integers();
  };
  const std::vector<int64_t> values = draw(1);
  EXPECT_EQ(values, draw(1));
  EXPECT_NE(values, draw(2));
  EXPECT_EQ(std::set(values.begin(), values.end()), std::set<int64_t>({0, 1, 2, 3}));
}

}  // namespace
}  // namespace ingot
