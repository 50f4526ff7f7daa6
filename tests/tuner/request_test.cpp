#include "tuner/measure/request.h"

#include <gtest/gtest.h>

#include "codegen/lower_task.h"
#include "common/helpers.h"
#include "graph/builder/builder.h"
#include "tuner/measure/runner_pool.h"

namespace ingot {
namespace {

Task map_over_bytes(const std::function<Expr(const Expr&)>& map) {
  GraphBuilder builder;
  const Value x = builder.input("x", DType::UInt8, {4096});
  builder.output("y", builder.compute({4096}, [&](const Indices& i) { return map(x(i)); }));
  return make_task(std::move(builder).finish().body.nodes[0]);
}

/// What the tuner's check says of a kernel that computes `candidate` where `right` is wanted.
std::string check(const std::function<Expr(const Expr&)>& right,
                  const std::function<Expr(const Expr&)>& candidate) {
  Target target = parse_target("native");
  target.threads = 1;
  const auto contestant = [&](const Task& task) {
    Chooser defaults;
    const Kernel kernel = lower_task(task, target, {}, defaults);
    return make_contestant(task, kernel, "kernel", build_object(kernel, "kernel", target));
  };
  const Task task = map_over_bytes(right);
  const Request request =
      kernel_request(task, contestant(task), contestant(map_over_bytes(candidate)), 0, {});
  const auto never = [] { return false; };
  RunnerPool runners({}, target, true, [](const std::string&) {}, never);
  return runners.measure(request, never).value().error;
}

TEST(TunersCheck, CatchesAKernelThatSaturates) {
  const auto product = [](const Expr& x) { return cast(DType::Int32, x) * 200; };
  EXPECT_EQ(check(product, product), "");
  EXPECT_TRUE(
      contains(check(product, [&](const Expr& x) { return minimum(product(x), 32767); }), "wrong"));
}

TEST(TunersCheck, LetsTiesRoundEitherWayAndNoMore) {
  const auto quantise = [](double offset) {
    return [=](const Expr& x) {
      const Expr steps = cast(DType::Float32, x) / 16 + literal(DType::Float32, offset);
      return cast(DType::UInt8, unary(Op::Round, steps));
    };
  };
  EXPECT_EQ(check(quantise(0), quantise(1e-3)), "");
  EXPECT_TRUE(contains(check(quantise(0), quantise(-0.5)), "off by one"));
  EXPECT_TRUE(contains(check(quantise(0), quantise(2)), "differs"));
}

}  // namespace
}  // namespace ingot
