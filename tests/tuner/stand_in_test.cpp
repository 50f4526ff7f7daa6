#include "tuner/stand_in.h"

#include "codegen/generate.h"
#include "codegen/lower_task.h"
#include "common/helpers.h"
#include "graph/builder/builder.h"
#include "graph/interpreter/compare.h"

namespace ingot {
namespace {

constexpr int64_t kWidth = 256;
constexpr int64_t kLayerBytes = 4 * kWidth * kWidth;

std::vector<Program> equal_layers(int count) {
  GraphBuilder builder;
  Value x = builder.input("x", DType::Float32, {1, kWidth});
  for (int layer = 0; layer < count; ++layer) {
    const Value w = builder.constant(random_tensor(DType::Float32, {kWidth, kWidth}, layer + 1));
    x = builder.compute({1, kWidth}, [&](const Indices& i) {
      return reduce(Op::Add, {kWidth},
                    [&](const Indices& k) { return x({i[0], k[0]}) * w({k[0], i[1]}); });
    });
  }
  builder.output("y", x);
  return {build_program(std::move(builder).finish(), parse_target("native"))};
}

TEST(StandIn, HasTheSameTasksAndSharesWeightsPastTheBudget) {
  const std::vector<Program> real = equal_layers(6);
  const StandIn stand_in = make_stand_in(real, 2 * kLayerBytes);
  const std::vector<TaskGroup> groups = group_tasks(stand_in.programs);
  ASSERT_EQ(groups.size(), 1);
  EXPECT_EQ(groups[0].key, group_tasks(real)[0].key);
  EXPECT_EQ(groups[0].count, 6);
  EXPECT_EQ(stand_in.shrinkage, 3);
  EXPECT_EQ(generate(stand_in.programs, parse_target("native")).parameters.size(), 2);
  EXPECT_EQ(generate(real, parse_target("native")).parameters.size(), 6);
}

TEST(StandIn, OfASmallModelIsThatModel) {
  const StandIn stand_in = make_stand_in(equal_layers(3));
  EXPECT_EQ(stand_in.shrinkage, 1);
  EXPECT_EQ(generate(stand_in.programs, parse_target("native")).parameters.size(), 3);
}

}  // namespace
}  // namespace ingot
