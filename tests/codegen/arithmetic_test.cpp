// Every operation on every type, compiled, against graph/ir/scalar.cpp at the awkward values.

#include <cmath>
#include <numbers>

#include "codegen/guarded_run.h"

namespace ingot {
namespace {

std::vector<DType> all_types() {
  std::vector<DType> types;
  for (int i = 0; i <= static_cast<int>(DType::Float64); ++i)
    types.push_back(static_cast<DType>(i));
  return types;
}

// This machine's, and on x86-64 the oldest, which lacks rounding and float16 instructions.
std::vector<RunOptions> targets() {
  std::vector<RunOptions> list(1);
  if (list[0].target.architecture == Target::Architecture::X86_64)
    list.push_back({parse_target("llvm")});
  return list;
}

const Numbers kAwkward = {0,      -0.0, 1,     -1,      2,      -3,    7,    -7,
                          0.5,    -0.5, 1.5,   2.5,     -2.5,   31,    64,   127,
                          -128,   255,  65504, 65520,   -70000, 3e9,   1e19, -1e19,
                          3.1e-5, 6e-8, 1e-40, 8388609, kInf,   -kInf, kNan};

struct Check {
  std::string name;
  Expr value;
};

// Computes `make`'s expressions for every pair of awkward values, in one kernel each.
void expect_exact(DType type, const std::function<std::vector<Check>(Expr, Expr)>& make) {
  const int64_t n = std::ssize(kAwkward);
  GraphBuilder builder;
  const Value x = builder.input("x", type, {n});
  const auto checks_at = [&](const Indices& i) { return make(x({i[0]}), x({i[1]})); };
  const std::vector<Check> names = checks_at({0, 0});
  std::vector<Value> outputs;
  for (size_t c = 0; c < names.size(); ++c) {
    outputs.push_back(
        builder.compute({n, n}, [&](const Indices& i) { return checks_at(i)[c].value; }));
  }
  const Graph graph = finish(builder, outputs);
  const Tensor input = Tensor::of_floats(type, {n}, kAwkward);
  const std::vector<Tensor> wanted = interpret(graph, {input});
  for (const RunOptions& options : targets()) {
    const std::vector<Tensor> got = run_guarded(graph, {input}, options).outputs;
    for (size_t c = 0; c < names.size(); ++c) {
      for (int64_t i = 0; i < n * n; ++i) {
        const Scalar a = got[c].get(i);
        const Scalar b = wanted[c].get(i);
        const bool is_extreme = names[c].name == "min" || names[c].name == "max";
        if (a == b || (std::isnan(a.as_float()) && std::isnan(b.as_float())) ||
            (is_extreme && a.as_float() == 0 && b.as_float() == 0)) {
          continue;
        }
        ADD_FAILURE() << names[c].name << " of " << to_string(type) << " "
                      << to_string(input.get(i / n)) << ", " << to_string(input.get(i % n))
                      << " is " << to_string(a) << ", not " << to_string(b) << " on "
                      << options.target.cpu;
        break;
      }
    }
  }
}

std::vector<Op> exact_operations(DType type) {
  std::vector<Op> ops = {Op::Min, Op::Max, Op::Eq, Op::Ne, Op::Lt, Op::Le};
  const auto add = [&](std::initializer_list<Op> more) { ops.insert(ops.end(), more); };
  if (type != DType::Bool) add({Op::Neg, Op::Abs, Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Rem});
  if (is_float(type)) add({Op::Floor, Op::Ceil, Op::Round, Op::Sqrt});
  if (!is_float(type)) add({Op::Not, Op::And, Op::Or, Op::Xor});
  if (is_integer(type)) add({Op::FloorDiv, Op::FloorMod, Op::Shl, Op::Shr});
  return ops;
}

void expect_exact_operations(DType type) {
  expect_exact(type, [&](const Expr& a, const Expr& b) {
    std::vector<Check> checks;
    for (const Op op : exact_operations(type)) {
      checks.push_back(
          {std::string(to_string(op)), is_unary(op) ? unary(op, b) : binary(op, a, b)});
    }
    for (const DType to : all_types())
      checks.push_back({"cast to " + std::string(to_string(to)), cast(to, b)});
    checks.push_back({"max", maximum(b, literal(type, 0))});
    return checks;
  });
}

TEST(Arithmetic, CommonTypesAreExact) {
  for (const DType type : {DType::Float32, DType::Float16, DType::Int64, DType::UInt8}) {
    expect_exact_operations(type);
  }
}

TEST(SlowArithmetic, AllTypesAreExact) {
  for (const DType type : all_types()) expect_exact_operations(type);
}

TEST(Arithmetic, VectorFunctionsKeepTheirErrorBound) {
  Numbers points = kAwkward;
  for (int i = -20000; i <= 20000; ++i) {
    points.insert(points.end(), {i * 0.005, i * 0.0003, std::exp(i * 0.005), 1 + i * 1e-6,
                                 i * 500 * std::numbers::pi / 2});
  }
  const Tensor input = Tensor::of_floats(DType::Float32, {std::ssize(points)}, points);
  for (const Op op : {Op::Exp, Op::Log, Op::Sigmoid, Op::Tanh, Op::Erf, Op::Log1p, Op::Expm1,
                      Op::Sin, Op::Cos, Op::Tan, Op::Asin, Op::Acos, Op::Atan, Op::Sinh, Op::Cosh,
                      Op::Asinh, Op::Acosh, Op::Atanh}) {
    GraphBuilder builder;
    const Value x = builder.input("x", DType::Float32, input.extents());
    const Graph graph = finish(
        builder, {builder.compute(x.shape(), [&](const Indices& i) { return unary(op, x(i)); })});
    for (const RunOptions& options : targets()) {
      const Tensor got = run_guarded(graph, {input}, options).outputs[0];
      for (int64_t i = 0; i < input.count(); ++i) {
        const double want = apply(op, input.get(i)).as_float();
        const double value = got.get(i).as_float();
        // Far from 0, the sigmoid's argument is rounded once more.
        const double at = std::abs(input.get(i).as_float());
        const double bound = op != Op::Sigmoid ? 1e-6 : at < 8 ? 2e-6 : 1e-5;
        const bool is_right = std::isnan(want) ? std::isnan(value)
                              : std::isinf(want) || std::isinf(at)
                                  ? value == want
                                  : std::abs(value - want) <= bound * std::abs(want) + 1e-37;
        ASSERT_TRUE(is_right) << to_string(op) << " of " << to_string(input.get(i)) << " is "
                              << value << ", not " << want << " on " << options.target.cpu;
      }
    }
  }
}

TEST(Arithmetic, PowersAreRightToAUnitInTheLastPlace) {
  Numbers points = kAwkward;
  for (int i = -30; i <= 30; ++i)
    points.insert(points.end(), {i * 0.37, std::exp(i * 2.9), 1 + i * 1e-6});
  const int64_t n = std::ssize(points);
  const Tensor input = Tensor::of_floats(DType::Float32, {n}, points);
  GraphBuilder builder;
  const Value x = builder.input("x", DType::Float32, {n});
  const Graph graph = finish(builder, {builder.compute({n, n}, [&](const Indices& i) {
                               return binary(Op::Pow, x({i[0]}), x({i[1]}));
                             })});
  const Tensor wanted = interpret(graph, {input})[0];
  for (const RunOptions& options : targets()) {
    const Tensor got = run_guarded(graph, {input}, options).outputs[0];
    for (int64_t i = 0; i < n * n; ++i) {
      const double want = wanted.get(i).as_float();
      const double value = got.get(i).as_float();
      const bool is_right =
          std::isnan(want)
              ? std::isnan(value)
              : std::signbit(value) == std::signbit(want) &&
                    (value == want ||
                     std::abs(value - want) <= 1.2e-7 * std::min(std::abs(want), 3e38) + 2e-45);
      ASSERT_TRUE(is_right) << points[i / n] << "^" << points[i % n] << " is " << value << ", not "
                            << want;
    }
  }
}

}  // namespace
}  // namespace ingot
