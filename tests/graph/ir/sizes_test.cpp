#include "graph/ir/sizes.h"

#include "graph/helpers.h"
#include "graph/ir/printer.h"

namespace ingot {
namespace {

Expr size(const std::string& name, int64_t low, int64_t high) {
  return symbol(Value(name, DType::Int64, {}), {low, high}, high);
}

TEST(Sizes, ThatAreEqualHaveOneForm) {
  const Expr batch = size("batch", 1, 8);
  const Expr height = size("height", 1, 40) * 32;
  EXPECT_EQ(floor_div(height + 2 - 3, 2) + 1, floor_div(height, 2));
  EXPECT_EQ((batch + 1) * (height + 2), height * batch + height + batch * 2 + 2);
  EXPECT_EQ(floor_div(batch * height * 3, batch * 3), height);
}

// Each step is done on expressions and on numbers, for one draw of the symbols.
TEST(Sizes, KeepTheirValueAndRangeThroughAnyArithmetic) {
  for (uint64_t seed = 0; seed < 400; ++seed) {
    Dice dice(seed);
    Indices sizes = {size("a", 1, 6), size("b", 0, 9), size("c", 2, 4), 2, 3, 8};
    Indices numbers;
    for (const Expr& each : sizes)
      numbers.emplace_back(dice.between(each.range().low, each.range().high));
    const auto value_of = [&](const Expr& symbol) {
      return numbers[std::ranges::find(sizes, symbol) - sizes.begin()].constant().as_integer();
    };
    for (int step = 0; step < 8; ++step) {
      const Op op = dice.pick<Op>(
          {Op::Add, Op::Sub, Op::Mul, Op::Mul, Op::FloorDiv, Op::FloorMod, Op::Min, Op::Max});
      const int64_t a = dice.between(0, std::ssize(sizes) - 1);
      const int64_t b = dice.between(0, std::ssize(sizes) - 1);
      sizes.push_back(binary(op, sizes[a], sizes[b]));
      numbers.push_back(binary(op, numbers[a], numbers[b]));
      const int64_t wanted = numbers.back().constant().as_integer();
      ASSERT_EQ(with_symbols_at(sizes.back(), value_of), numbers.back()) << to_string(sizes.back());
      ASSERT_TRUE(sizes.back().range().low <= wanted && wanted <= sizes.back().range().high)
          << to_string(sizes.back());
    }
  }
}

}  // namespace
}  // namespace ingot
