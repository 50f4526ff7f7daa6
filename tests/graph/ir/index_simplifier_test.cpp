// Each expression is built through the simplifier, and beside it is kept its value at some random
// points, computed one operation at a time. The two must agree, within the claimed range.

#include "graph/helpers.h"
#include "graph/ir/linear_form.h"
#include "graph/ir/printer.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

constexpr size_t kPoints = 12;
constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

struct Sampled {
  Expr expr;
  std::vector<Scalar> values;
};

Scalar as_index(int64_t value) { return Scalar::of_integer(DType::Int64, value); }

class Trial {
 public:
  explicit Trial(uint64_t seed) : dice(seed) {}

  static Sampled constant(int64_t value) {
    return {value, std::vector<Scalar>(kPoints, as_index(value))};
  }

  /// Sampled at its ends as often as between them.
  Sampled ranged(int64_t low, int64_t high) {
    Sampled x{variable("x", DType::Int64, 1, {low, high}), {}};
    for (size_t point = 0; point < kPoints; ++point) {
      const int64_t inside = high - 1000 > low ? low / 2 + high / 2 + dice.between(-400, 400)
                                               : dice.between(low, high);
      x.values.push_back(as_index(dice.pick<int64_t>({low, high, inside, inside})));
    }
    variables_[x.expr] = x.values;
    return x;
  }

  Sampled combine(Op op, const Sampled& a, const Sampled& b) {
    Sampled result{binary(op, a.expr, b.expr), {}};
    for (size_t point = 0; point < kPoints; ++point) {
      result.values.push_back(apply(op, a.values[point], b.values[point]));
    }
    check(result, [&] {
      return fmt::format("{}({}, {})", to_string(op), to_string(a.expr), to_string(b.expr));
    });
    return result;
  }
  Sampled combine(Op op, const Sampled& a, int64_t b) { return combine(op, a, constant(b)); }

  Sampled choose(const Sampled& condition, const Sampled& a, const Sampled& b) {
    Sampled result{select(condition.expr, a.expr, b.expr), {}};
    for (size_t point = 0; point < kPoints; ++point) {
      result.values.push_back((condition.values[point].bits() != 0 ? a : b).values[point]);
    }
    check(result, [] { return std::string("select"); });
    return result;
  }

  /// Combines members of `pool` at random, and adds each result to it.
  void grow(std::vector<Sampled> pool, const std::vector<int64_t>& constants, int steps) {
    const std::vector<Op> arithmetic = {Op::Add,      Op::Add,      Op::Sub,      Op::Mul,
                                        Op::Mul,      Op::FloorDiv, Op::FloorDiv, Op::FloorMod,
                                        Op::FloorMod, Op::Min,      Op::Max};
    for (int step = 0; step < steps; ++step) {
      const Op op = dice.pick(arithmetic);
      const bool is_sum = op == Op::Add || op == Op::Sub;
      const Sampled a = dice.pick(pool);
      const Sampled b = dice.one_in(4) == is_sum ? constant(dice.pick(constants)) : dice.pick(pool);
      const Sampled holds = combine(dice.pick<Op>({Op::Eq, Op::Ne, Op::Lt, Op::Le}), a, b);
      pool.push_back(dice.one_in(12) ? choose(holds, a, b) : combine(op, a, b));
    }
  }

  Dice dice;

 private:
  Scalar value_at(const Expr& expr, size_t point) const {
    if (expr.op() == Op::Const) return expr.constant();
    if (expr.op() == Op::Var) return variables_.at(expr)[point];
    const Scalar first = value_at(expr.operand(0), point);
    if (expr.op() == Op::Select) return value_at(expr.operand(first.bits() != 0 ? 1 : 2), point);
    return apply(expr.op(), first, value_at(expr.operand(1), point));
  }

  void check(const Sampled& result, const std::function<std::string()>& describe) const {
    const Interval range = result.expr.range();
    for (size_t point = 0; point < kPoints; ++point) {
      const int64_t want = result.values[point].bits();
      const int64_t got = value_at(result.expr, point).bits();
      if (got != want || want < range.low || want > range.high) {
        bug("{} became {} in [{}, {}], which gives {} for {}", describe(), to_string(result.expr),
            range.low, range.high, got, want);
      }
    }
  }

  std::unordered_map<Expr, std::vector<Scalar>> variables_;
};

void for_each_seed(uint64_t seeds, const std::function<void(Trial&)>& body) {
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    Trial trial(seed);
    ASSERT_NO_THROW(body(trial)) << "seed " << seed;
  }
}

TEST(IndexSimplifier, KeepsTheValueOfSmallIndices) {
  for_each_seed(1000, [](Trial& trial) {
    std::vector<Sampled> pool;
    for (int i = 0; i < 3; ++i) {
      const int64_t low = trial.dice.one_in(3) ? trial.dice.between(-9, 9) : 0;
      pool.push_back(trial.ranged(low, low + trial.dice.pick<int64_t>({0, 1, 2, 3, 7, 23, 99})));
    }
    trial.grow(pool, {-4, -1, 0, 1, 2, 2, 3, 4, 4, 6, 8, 12, 24}, 20);
  });
}

TEST(IndexSimplifier, KeepsTheValueWhereArithmeticWraps) {
  for_each_seed(1000, [](Trial& trial) {
    const int64_t big = int64_t{1} << trial.dice.between(28, 62);
    trial.grow({trial.ranged(-kLargest - 1, kLargest), trial.ranged(0, big),
                trial.ranged(-big, big), trial.ranged(0, 5)},
               {-kLargest - 1, -big, -1, 0, 2, 3, 8, big - 1, big, kLargest}, 16);
  });
}

TEST(IndexSimplifier, KeepsTheValueOfChainsOfReshapes) {
  for_each_seed(600, [](Trial& trial) {
    Dice& dice = trial.dice;
    Sampled position = trial.ranged(dice.one_in(4) ? -30 : 0, dice.between(5, 200));
    for (int reshape = 0; reshape < 3; ++reshape) {
      const int64_t inner = dice.between(2, 6);
      const int64_t middle = dice.between(2, 6);
      const Sampled above = trial.combine(Op::FloorDiv, position, inner);
      const Sampled low = trial.combine(Op::FloorMod, position, inner);
      const Sampled mid = trial.combine(Op::FloorMod, above, middle);
      const Sampled top = trial.combine(Op::FloorDiv, above, middle);
      // Mostly the strides that undo the split, and sometimes a near miss.
      const Sampled rows = trial.combine(Op::Mul, mid, inner + (dice.one_in(5) ? 1 : 0));
      const Sampled planes = trial.combine(Op::Mul, top, inner * (middle + dice.one_in(5)));
      position = trial.combine(Op::Add, trial.combine(Op::Add, rows, low), planes);
      if (dice.one_in(2)) {
        position = trial.combine(Op::Add, trial.combine(Op::Mul, position, dice.between(-2, 6)),
                                 trial.ranged(0, dice.between(0, 4)));
      }
    }
  });
}

TEST(IndexSimplifier, AppliesEachRule) {
  const Expr i = index_variable("i", 6);
  const Expr j = index_variable("j", 4);
  const Expr x = index_variable("x", 1000);
  const std::vector<std::pair<Expr, Expr>> cases = {
      {i + j - i, j},
      {(i + 1) * 3 - 3, i * 3},
      {floor_div(j, 4), 0},
      {floor_mod(j + 8, 4), j},
      {floor_div(i * 4 + j, 4), i},
      {floor_mod(i * 4 + j, 4), j},
      {floor_div(i * 4 + j, 8), floor_div(i, 2)},
      {floor_mod(i * 4 + j, 8), floor_mod(i, 2) * 4 + j},
      {floor_div(floor_div(x, 3), 5), floor_div(x, 15)},
      {floor_mod(floor_mod(x, 12), 4), floor_mod(x, 4)},
      {floor_div(floor_mod(x, 12), 4), floor_mod(floor_div(x, 4), 3)},
      {floor_div(x, 7) * 7 + floor_mod(x, 7), x},
      {floor_mod(floor_div(x, 4), 3) * 4 + floor_mod(x, 4), floor_mod(x, 12)},
      {flatten(unflatten(x, {10, 1, 20, 5}), {100, 100, 5, 1}), x},
      {minimum(j, 3), j},
      {maximum(x, x + j), x + j},
      {lt(i, 6), boolean(true)},
      {le(x + j + 1, x), boolean(false)},
      {ne(j, 4), boolean(true)},
      {checked_index(j, 4), j},
  };
  for (const auto& [got, want] : cases) {
    EXPECT_TRUE(got == want) << to_string(got) << " is not " << to_string(want);
  }
  EXPECT_EQ(checked_index(j, 3).op(), Op::CheckedIndex);
  EXPECT_EQ(lt(i, 5).op(), Op::Lt);
}

TEST(IndexSimplifier, LeavesFloatsTheirSpecialValues) {
  const Expr x = variable("x", DType::Float32);
  EXPECT_EQ((x * 0).op(), Op::Mul);
  EXPECT_EQ((x + 0).op(), Op::Add);
  EXPECT_EQ(binary(Op::Sub, x, x).op(), Op::Sub);
  EXPECT_EQ(eq(x, x).op(), Op::Eq);
}

TEST(LinearForm, FindsStridesOnlyWhereTheyAreConstant) {
  const Expr i = index_variable("i", 60);
  const Expr j = index_variable("j", 40);
  const Expr position = i * 7 + floor_div(j, 2) + 5;
  EXPECT_EQ(stride_along(position, i), 7);
  EXPECT_EQ(stride_along(position, j), std::nullopt);
  EXPECT_EQ(stride_along(i * 7, j), 0);
  EXPECT_FALSE(LinearForm(position).is_affine());
  EXPECT_EQ(LinearForm(position).constant(), 5);
}

TEST(Traverse, SubstitutesAllAtOnce) {
  const Expr i = index_variable("i", 9);
  const Expr j = index_variable("j", 9);
  EXPECT_TRUE(substitute(i * 2 + j, {{i, j}, {j, i}}) == j * 2 + i);
  EXPECT_FALSE(depends_on(substitute(i * 2 + j, {{i, 3}}), i));
}

}  // namespace
}  // namespace ingot
