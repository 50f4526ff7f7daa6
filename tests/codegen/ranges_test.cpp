// The templates on axes of run-time size. Each case runs at several sizes, among them the ends.

#include "codegen/cpu/templates/row_blocks.h"
#include "codegen/template_cases.h"
#include "graph/ir/sizes.h"

namespace ingot {
namespace {

Dim fixed_or_ranged(Case& c, int64_t high) {
  return c.dice.one_in(4) ? Dim(c.dice.between(1, high)) : c.range(1, high);
}

Value ranged_image(Case& c, int64_t channels, int64_t side) {
  const Value x =
      c.ranged_input({fixed_or_ranged(c, 3), channels, fixed_or_ranged(c, side), c.range(1, side)});
  // A convolution's result lies channels last.
  return c.dice.one_in(3) ? x : c.convolve(x, channels, 1);
}

TEST(RangedTemplates, Convolutions) {
  for_each_case(16, [](Case& c) {
    const Value x = ranged_image(c, c.dice.between(2, 20), 22);
    const Value y =
        c.convolve(x, c.dice.between(2, 50), c.dice.pick<int64_t>({1, 3, 5}), c.dice.between(1, 2));
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {c.silu(y)}), c.options, "contraction"));
  });
}

TEST(RangedTemplates, BlocksOfAFixedLineHoldAWholeTile) {
  for (const int64_t tile : {5, 8}) {
    for (const int64_t rows : {6, 7, 9, 12, 13}) {
      const Shape shape = {Case(2).range(1, 30), 13};
      EXPECT_GE(cpu::fit_row_blocks(shape, rows, tile).block.back(), tile);
    }
  }
}

TEST(RangedTemplates, WinogradAndItsSmallerTiles) {
  for_each_case(10, [](Case& c) {
    const int64_t stride = c.dice.between(1, 2);
    const int64_t outputs = 2 * c.dice.between(1, stride == 1 ? 3 : 2);
    c.options.fixed = {{"winograd", outputs}};
    const auto side = [&] {
      return Dim::of(
          symbol(Value(c.builder.unique_name(), DType::Int64, {}), {1, 16 * stride}, 16 * stride));
    };
    const Value x = c.ranged_input({fixed_or_ranged(c, 2), c.dice.between(30, 45), side(), side()});
    const Value y = c.convolve(x, c.dice.between(30, 55), 3, stride);
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {c.relu(y)}), c.options,
                                   fmt::format("winograd={}", outputs)));
  });
}

TEST(RangedTemplates, Windows) {
  for_each_case(10, [](Case& c) {
    const int64_t channels = c.dice.between(4, 40);
    const Value x = ranged_image(c, channels, 22);
    const Value y = c.dice.one_in(3) ? c.max_pool(x)
                                     : c.convolve(x, channels, 3, c.dice.between(1, 2), channels);
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {y}), c.options, "window"));
  });
}

TEST(RangedTemplates, ProductsOfTwoInputs) {
  for_each_case(8, [](Case& c) {
    const Value x =
        c.ranged_input({fixed_or_ranged(c, 2), 2, c.range(1, 70), fixed_or_ranged(c, 50)});
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {c.gram(x)}), c.options));
  });
}

TEST(RangedTemplates, Rows) {
  for_each_case(8, [](Case& c) {
    const Value x = c.ranged_input({2, fixed_or_ranged(c, 5), c.range(1, 40), c.range(1, 70)});
    const Value y = c.softmax(x, static_cast<int>(c.dice.between(2, 3)));
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {y}), c.options, "rows"));
  });
}

TEST(RangedTemplates, Attention) {
  for_each_case(8, [](Case& c) {
    const Dim length = Dim::of(symbol(Value("length", DType::Int64, {}), {1, 100}, 64));
    const Value x = c.ranged_input({fixed_or_ranged(c, 2), 2, length, c.dice.between(4, 20)});
    const Value weights = c.softmax(c.gram(x), 3);
    const Value y = c.builder.compute(x.shape(), [&](const Indices& i) {
      return reduce(Op::Add, {length}, [&](const Indices& k) {
        return weights({i[0], i[1], i[2], k[0]}) * x({i[0], i[1], k[0], i[3]});
      });
    });
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {y}), c.options, "attention"));
  });
}

TEST(RangedTemplates, PiecesOfAConcatenation) {
  for_each_case(8, [](Case& c) {
    const Value x = ranged_image(c, 8, 12);
    const int axis = static_cast<int>(c.dice.between(0, 3));
    const Value joined = c.builder.concat({c.convolve(x, 8, 3), c.relu(x), c.max_pool(x)}, axis);
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {c.convolve(c.upsample(joined, 3), 16, 1)}),
                                   c.options));
  });
}

}  // namespace
}  // namespace ingot
