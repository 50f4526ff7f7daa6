// The forms of plain loops that need long axes to be chosen, against the interpreter.

#include "codegen/lower_task.h"
#include "codegen/template_cases.h"

namespace ingot {
namespace {

TEST(Nests, ShortReductionsOfManyRows) {
  for_each_case(12, [](Case& c) {
    const int64_t depth = c.options.target.vector_bytes / 4 * c.dice.between(1, 2);
    const Value x = c.input({c.dice.between(1, 3), c.dice.between(16, 70), depth});
    const Op combiner = c.dice.pick<Op>({Op::Add, Op::Max, Op::Min});
    const Value y = c.builder.compute({x.shape()[0], x.shape()[1]}, [&](const Indices& i) {
      return reduce(combiner, {depth}, [&](const Indices& k) { return x({i[0], i[1], k[0]}); }) * 3;
    });
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {y}), c.options));
  });
}

TEST(Nests, ChannelsLastBecomeLargerPlanes) {
  for_each_case(8, [](Case& c) {
    const int64_t block = c.dice.between(2, 3);
    const int64_t channels = c.dice.between(16, 35);
    const Value x =
        c.input({c.dice.between(2, 5), c.dice.between(8, 20), block * block * channels});
    const Shape shape = {channels, x.extents()[0] * block, x.extents()[1] * block};
    const Value y = c.builder.compute(shape, [&](const Indices& i) {
      const Expr phase = floor_mod(i[1], block) * block + floor_mod(i[2], block);
      return x({floor_div(i[1], block), floor_div(i[2], block), phase * channels + i[0]});
    });
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {y}), c.options));
  });
}

TEST(Nests, PlanesThatAreSampledAtPlacesFromData) {
  for_each_case(8, [](Case& c) {
    const int64_t pixels = c.dice.between(520, 600);
    const Value image = c.input({2, c.dice.between(16, 21), pixels});
    const Value places = c.input({2, pixels + 7});
    const Shape shape = {2, image.shape()[1], places.shape()[1]};
    const Value y = c.builder.compute(shape, [&](const Indices& i) {
      const Expr at = clamp(cast(DType::Int64, places({i[0], i[2]}) * pixels), 0, pixels - 2);
      return image({i[0], i[1], at}) - image({i[0], i[1], at + 1});
    });
    EXPECT_TRUE(compiles_correctly(finish(c.builder, {y}), c.options, "turn_input"));
  });
}

TEST(Nests, AResultThatOnlyReshapesIsNotCopied) {
  Case c(1);
  const Value x = c.input({6, 8});
  const Value joined = c.builder.concat({c.relu(x), c.silu(x)}, 1);
  const Value flat = c.builder.compute(
      {96}, [&](const Indices& i) { return joined({floor_div(i[0], 16), floor_mod(i[0], 16)}); });
  const Graph graph = finish(c.builder, {flat, c.silu(joined)});
  EXPECT_EQ(build_program(graph, c.options.target).body.size(), 3);
  EXPECT_TRUE(compiles_correctly(graph, c.options));
}

}  // namespace
}  // namespace ingot
