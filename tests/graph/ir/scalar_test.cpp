#include <array>
#include <cmath>

#include "graph/helpers.h"

namespace ingot {
namespace {

constexpr int64_t kSmallest = std::numeric_limits<int64_t>::min();

TEST(Scalar, IntegerOperations) {
  struct Case {
    Op op;
    DType type;
    int64_t a, b, want;
  };
  const std::vector<Case> cases = {
      {Op::Add, DType::Int8, 127, 1, -128},
      {Op::Sub, DType::UInt8, 0, 1, 255},
      {Op::Mul, DType::Int32, 65536, 65537, 65536},
      {Op::Div, DType::Int32, -7, 2, -3},
      {Op::Rem, DType::Int32, -7, 2, -1},
      {Op::FloorDiv, DType::Int32, -7, 2, -4},
      {Op::FloorMod, DType::Int32, -7, 2, 1},
      {Op::FloorMod, DType::Int32, 7, -2, -1},
      {Op::Div, DType::Int64, 5, 0, 0},
      {Op::FloorMod, DType::Int64, 5, 0, 0},
      {Op::Div, DType::Int64, kSmallest, -1, kSmallest},
      {Op::Rem, DType::Int64, kSmallest, -1, 0},
      {Op::Div, DType::UInt64, -2, 2, ~kSmallest},
      {Op::Max, DType::UInt64, -1, 1, -1},
      {Op::Lt, DType::UInt64, 1, -1, 1},
      {Op::Lt, DType::Int64, 1, -1, 0},
      {Op::Shl, DType::UInt8, 3, 7, 128},
      {Op::Shl, DType::Int32, 1, 32, 0},
      {Op::Shl, DType::Int32, 1, -1, 0},
      {Op::Shr, DType::Int16, -8, 1, -4},
      {Op::Shr, DType::Int16, -8, 16, -1},
      {Op::Shr, DType::UInt16, 65535, 16, 0},
      {Op::Xor, DType::Bool, 1, 1, 0},
  };
  for (const auto& [op, type, a, b, want] : cases) {
    EXPECT_EQ(apply(op, Scalar::of_integer(type, a), Scalar::of_integer(type, b)).bits(), want)
        << to_string(op) << " " << to_string(type) << " " << a << " " << b;
  }
  EXPECT_EQ(apply(Op::Not, Scalar::of_integer(DType::Bool, 1)).bits(), 0);
  EXPECT_EQ(apply(Op::Not, Scalar::of_integer(DType::UInt8, 1)).bits(), 254);
  EXPECT_EQ(apply(Op::Abs, Scalar::of_integer(DType::Int8, -128)).bits(), -128);
}

TEST(Scalar, CastsRoundAndSaturate) {
  const std::vector<std::tuple<double, DType, double>> cases = {
      {-2.9, DType::Int32, -2},
      {300, DType::UInt8, 255},
      {-1, DType::UInt8, 0},
      {kNan, DType::Int64, 0},
      {-kInf, DType::Int16, -32768},
      {0.1, DType::Bool, 1},
      {kNan, DType::Bool, 1},
      {2049, DType::Float16, 2048},
      {2051, DType::Float16, 2052},
      {65520, DType::Float16, kInf},
      {0x1p-24, DType::Float16, 0x1p-24},
      {257, DType::BFloat16, 256},
      {0x1p24 + 1, DType::Float32, 0x1p24},
      {0x1p63, DType::UInt64, 0x1p63},
  };
  for (const auto& [value, type, want] : cases) {
    EXPECT_EQ(cast(type, Scalar::of_float(DType::Float64, value)).as_float(), want)
        << value << " to " << to_string(type);
  }
  EXPECT_EQ(cast(DType::Int8, Scalar::of_integer(DType::Int32, 200)).bits(), -56);
  EXPECT_EQ(bitcast(DType::UInt32, Scalar::of_float(DType::Float32, 1)).bits(), 0x3F800000);
}

TEST(Scalar, FloatsAtTheirEdges) {
  const auto single = [](double value) { return Scalar::of_float(DType::Float32, value); };
  for (const Op op : {Op::Min, Op::Max}) {
    EXPECT_TRUE(std::isnan(apply(op, single(kNan), single(1)).as_float()));
    EXPECT_TRUE(std::isnan(apply(op, single(1), single(kNan)).as_float()));
  }
  for (const Op op : {Op::Eq, Op::Ne, Op::Lt, Op::Le}) {
    EXPECT_EQ(apply(op, single(kNan), single(kNan)).bits(), op == Op::Ne ? 1 : 0);
  }
  EXPECT_EQ(apply(Op::Round, single(2.5)).as_float(), 2);
  EXPECT_EQ(apply(Op::Round, single(-3.5)).as_float(), -4);
  EXPECT_EQ(apply(Op::Sigmoid, single(-kInf)).as_float(), 0);
  EXPECT_EQ(apply(Op::Sigmoid, single(kInf)).as_float(), 1);
  EXPECT_EQ(apply(Op::Rem, single(-7.5), single(2)).as_float(), -1.5);
}

TEST(Scalar, EveryTypeSurvivesMemoryAndHasNeutralIdentities) {
  for (int number = 0; number <= static_cast<int>(DType::Float64); ++number) {
    const auto type = static_cast<DType>(number);
    EXPECT_EQ(parse_dtype(to_string(type)), type);
    for (const Scalar x :
         {Scalar::lowest(type), Scalar::highest(type), Scalar::of_float(type, 3.3)}) {
      std::array<std::byte, 9> memory{};
      x.write(&memory[1]);
      EXPECT_TRUE(Scalar::read(type, &memory[1]) == x) << to_string(type);
      for (const Op op : {Op::Add, Op::Mul, Op::Min, Op::Max, Op::And, Op::Or}) {
        if (is_float(type) && (op == Op::And || op == Op::Or)) continue;
        EXPECT_TRUE(apply(op, identity_of(op, type), x) == x) << to_string(op) << to_string(type);
      }
    }
  }
}

}  // namespace
}  // namespace ingot
