#include <gtest/gtest.h>

#include <algorithm>

#include "graph/builder/builder.h"
#include "graph/interpreter/compare.h"
#include "graph/interpreter/interpreter.h"

namespace ingot {
namespace {

using Range = std::pair<int64_t, int64_t>;
constexpr int64_t kCount = 4000;

/// The range of the input that is invented for a map over it. The map may also index a table of 50.
Range invented_range(DType type,
                     const std::function<Expr(const Expr& x, const Value& table)>& map) {
  GraphBuilder builder;
  const Value x = builder.input("x", type, {kCount});
  const Value table = builder.input("table", DType::Float32, {50});
  // The demand must find its way back through a view.
  const Value reversed =
      builder.compute({kCount}, [&](const Indices& i) { return x({kCount - 1 - i[0]}); });
  builder.output(
      "y", builder.compute({kCount}, [&](const Indices& i) { return map(reversed(i), table); }));
  const Graph graph = std::move(builder).finish();
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  EXPECT_NO_THROW(interpret(graph, inputs));
  const auto [low, high] = std::ranges::minmax(inputs[0].to_integers());
  return {low, high};
}

Expr as_float(const Expr& x) { return cast(DType::Float32, x); }
Expr as_index(const Expr& x) { return cast(DType::Int64, x); }

TEST(RandomInputs, NumbersHaveTheWholeRangeOfTheirType) {
  const auto leaky = [](const Expr& x, const Value&) {
    return select(lt(as_float(x), 0), as_float(x) / 8, as_float(x));
  };
  EXPECT_EQ(invented_range(DType::UInt8, leaky), Range(0, 255));
  EXPECT_EQ(invented_range(DType::Int8, leaky), Range(-128, 127));
  const auto [low, high] = invented_range(DType::Int32, leaky);
  EXPECT_LT(low, -(1 << 30));
  EXPECT_GT(high, 1 << 30);
}

TEST(RandomInputs, AnIndexCoversWhatItIndexes) {
  const auto gather = [](const Expr& x, const Value& table) {
    const Expr p = as_index(x);
    return table({checked_index(select(lt(p, 0), p + 50, p), 50)});
  };
  EXPECT_EQ(invented_range(DType::Int64, gather), Range(0, 49));
  EXPECT_EQ(invented_range(DType::UInt8, gather), Range(0, 49));
  // A token's number stays one, though it is also compared with the padding's.
  EXPECT_EQ(invented_range(DType::Int32,
                           [&](const Expr& x, const Value& table) {
                             return gather(x, table) * as_float(ne(x, 1));
                           }),
            Range(0, 49));
  const auto clamped = [](const Expr& x, const Value& table) {
    return table({clamp(as_index(x), 0, 49)});
  };
  EXPECT_EQ(invented_range(DType::Int64, clamped), Range(0, 49));
  EXPECT_EQ(invented_range(DType::UInt8, clamped), Range(0, 255));
}

TEST(RandomInputs, MasksAndPartsOfAnIndexAreZeroOrOne) {
  const std::vector<std::function<Expr(const Expr&, const Value&)>> maps = {
      [](const Expr& x, const Value& table) {
        return table({checked_index(as_index(x) * 7 + 40, 50)});
      },
      [](const Expr& x, const Value&) { return cast(DType::Bool, x); },
      [](const Expr& x, const Value&) { return eq(x, 0); },
      [](const Expr& x, const Value&) { return (1 - as_float(x)) * -10000; },
      [](const Expr& x, const Value&) { return as_float(1 - as_index(x)) * -10000; }};
  for (const auto& map : maps) {
    EXPECT_EQ(invented_range(DType::Int64, map), Range(0, 1)) << &map - maps.data();
    EXPECT_EQ(invented_range(DType::UInt8, map), Range(0, 1)) << &map - maps.data();
  }
}

TEST(Compare, GivesTheErrorAsAShareOfTheValues) {
  const auto floats = [](const std::vector<double>& values) {
    return Tensor::of_floats(DType::Float32, {2}, values);
  };
  EXPECT_EQ(compare(floats({300, 405}), floats({300, 400})).description,
            "relative error 0.01, allowed 0.0001, on values of about 354; "
            "worst at [1]: got 405, want 400");
}

}  // namespace
}  // namespace ingot
