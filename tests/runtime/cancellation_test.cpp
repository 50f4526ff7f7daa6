#include <atomic>
#include <thread>

#include "codegen/artifact/writer.h"
#include "common/helpers.h"
#include "runtime/execution/executor.h"
#include "runtime/handmade.h"

namespace ingot::handmade {
namespace {

using runtime::Executor;

constexpr int64_t kForEver = INT64_MAX;

/// Runs `body` as often as its input says, and gives that count.
CompiledModel loop_model(const std::vector<Step>& body) {
  CompiledModel model = empty_model();
  model.parameters = {parameter("yes", Tensor::of_integers(DType::Bool, {}, {1}))};
  const LoopStep loop{{Space::Output}, {Space::Input}, {Space::Parameter}, kForEver, body};
  model.levels[0].plans = {{.inputs = {{"trips", DType::Int64}},
                            .outputs = {{"count", DType::Int64}},
                            .arena_bytes = 64,
                            .steps = {{loop}}}};
  return model;
}

Step increment() { return call(kIncrement, {{Space::Arena}}, {Space::Arena}); }

IngotStatus status_of(const std::function<void()>& action) {
  try {
    action();
    return INGOT_OK;
  } catch (const runtime::Error& error) {
    return error.status();
  }
}

void expect_to_run_again(Executor& executor) {
  const int64_t trips = 3;
  executor.set_input(0, {&trips, {}});
  executor.run();
  EXPECT_EQ(*executor.output(0).data<int64_t>(), trips);
}

TEST(Cancellation, AnotherThreadEndsALoop) {
  for (const std::vector<Step>& body : {std::vector<Step>{}, {increment()}}) {
    Executor executor(load(loop_model(body)), 2);
    executor.set_input(0, {&kForEver, {}});
    std::thread other([&] {
      while (!executor.cancel()) std::this_thread::yield();
    });
    EXPECT_EQ(status_of([&] { executor.run(); }), INGOT_ERROR_CANCELLED);
    other.join();
    EXPECT_REFUSAL(executor.output(0), "no outputs");
    expect_to_run_again(executor);
  }
}

TEST(Cancellation, HasNoEffectBetweenRuns) {
  Executor executor(load(loop_model({increment()})), 1);
  EXPECT_FALSE(executor.cancel());
  expect_to_run_again(executor);
  EXPECT_FALSE(executor.cancel());
  expect_to_run_again(executor);
  EXPECT_EQ(ingot_executor_cancel(nullptr), 0);
}

TEST(Cancellation, NoKernelStartsAfterIt) {
  struct Canceller : engine::StepObserver {
    explicit Canceller(engine::Executor& executor) : executor(executor) {}
    void before(const engine::KernelStep& /*step*/) override { ++started; }
    void after(const engine::KernelStep& /*step*/) override {
      if (started == 2) executor.cancel();
    }
    engine::Executor& executor;
    int started = 0;
  };
  CompiledModel model = empty_model();
  model.levels[0].plans = {{.arena_bytes = 64, .steps = std::vector(5, increment())}};
  const TemporaryFolder folder;
  write_artifact(model, folder.path());
  engine::Executor executor(std::make_shared<const engine::Model>(folder.path()), 1);
  Canceller canceller(executor);
  EXPECT_REFUSAL(executor.run(&canceller), "the run was cancelled");
  EXPECT_EQ(canceller.started, 2);
}

TEST(Cancellation, APollEndsTheRunByItsAnswerOrItsException) {
  Executor executor(load(loop_model({increment()})), 1);
  executor.set_input(0, {&kForEver, {}});
  int polls = 0;
  EXPECT_EQ(status_of([&] { executor.run_with_poll([&] { return ++polls == 2; }); }),
            INGOT_ERROR_CANCELLED);
  EXPECT_EQ(polls, 2);
  EXPECT_REFUSAL(executor.run_with_poll([]() -> bool { throw std::runtime_error("mine"); }),
                 "mine");
  expect_to_run_again(executor);
}

}  // namespace
}  // namespace ingot::handmade
