#include <atomic>
#include <cfenv>
#include <new>
#include <numeric>
#include <thread>

#include "common/helpers.h"
#include "ingot/dlpack.hpp"
#include "runtime/handmade.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

// The runtime is linked statically, so its allocations are counted too. Both forms that these
// deletes free are replaced, or AddressSanitizer would pair its own new with our free().
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(size);
}
void* operator new(size_t size) {
  void* memory = operator new(size, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, const std::nothrow_t& /*tag*/) noexcept { std::free(memory); }

namespace ingot::handmade {
namespace {

using runtime::Executor;
using Floats = std::vector<float>;
using Integers = std::vector<int64_t>;

TEST(Executor, PicksThePlanByTheInputShapes) {
  Executor executor(load(scale_model({2, 3, 0})), 2);
  EXPECT_EQ(run_scale(executor, {1, 2, 3}), (Floats{3, 6, 9}));
  EXPECT_EQ(run_scale(executor, {4, 5}), (Floats{12, 15}));
  EXPECT_EQ(run_scale(executor, {}), Floats{});
  EXPECT_REFUSAL(run_scale(executor, {1}), "has shape 1, and the model is compiled for 2, 3, 0");
}

TEST(Executor, RefusesShapesThatAreNotCompiledTogether) {
  CompiledModel model = scale_model({1, 2});
  for (Plan& plan : model.levels[0].plans) {
    plan.inputs.push_back({"z", DType::Float32, plan.inputs[0].extents});
  }
  Executor executor(load(model));
  const Floats data = {1, 2};
  executor.set_input("z", {data.data(), {1}});
  EXPECT_REFUSAL(run_scale(executor, data), "x=2 z=1. It is for:\n  x=1 z=1\n  x=2 z=2");
}

TEST(Executor, DescribesItsModel) {
  CompiledModel compiled = scale_model({2, 5});
  compiled.metadata = {{"names", "{0: \"caf\u00e9\"}\n"}, {"task", "detect"}};
  const runtime::Model model = load(compiled);
  EXPECT_EQ(model.plan_count(), 2);
  EXPECT_EQ(model.target(), "by hand");
  EXPECT_EQ(model.metadata(), compiled.metadata);
  const runtime::Port port = model.outputs(1).at(0);
  EXPECT_EQ(port.name, "y");
  EXPECT_EQ(port.dtype, INGOT_FLOAT32);
  EXPECT_EQ(port.shape, Integers{5});
  EXPECT_EQ(port.bytes, 20);
  EXPECT_FALSE(port.data_dependent);
  EXPECT_REFUSAL(model.inputs(2), "there is no plan 2");
}

TEST(Executor, NamesEachMisuse) {
  Executor executor(load(scale_model({2})));
  Floats data(4);
  const Integers integers(2);
  EXPECT_REFUSAL(executor.run(), "input 'x' has not been set");
  EXPECT_REFUSAL(executor.output(0), "no outputs until a run succeeds");
  EXPECT_REFUSAL(executor.set_input("w", {data.data(), {2}}), "no input 'w'; it has 'x'");
  EXPECT_REFUSAL(executor.set_input(1, {data.data(), {2}}), "there is no input 1");
  EXPECT_REFUSAL(executor.set_input(0, {integers.data(), {2}}), "must be float32, not int64");
  EXPECT_REFUSAL(executor.set_input(0, {nullptr, INGOT_FLOAT32, {2}}), "has no data");
  EXPECT_REFUSAL(executor.set_input(0, {data.data(), INGOT_FLOAT32, {2}, 7}), "host memory");
  char* odd = reinterpret_cast<char*>(data.data()) + 1;
  EXPECT_REFUSAL(executor.bind_input(0, {odd, INGOT_FLOAT32, {2}}), "aligned to 4");
  executor.bind_input(0, {data.data(), {2}});
  executor.bind_output(0, &data[2], 4);
  EXPECT_REFUSAL(executor.run(), "needs 8 bytes, and its buffer has 4");
  executor.bind_output(0, &data[1], 8);
  EXPECT_REFUSAL(executor.run(), "'x' and 'y' overlap");
  EXPECT_REFUSAL(Executor(executor.model(), -1), "cannot run on -1 threads");
  EXPECT_EQ(ingot_executor_run(nullptr), INGOT_ERROR_ARGUMENT);
  EXPECT_STREQ(ingot_last_error(), "executor is null");
}

TEST(Executor, HintsAtAChannelsLastImage) {
  CompiledModel model = scale_model({1});
  model.levels[0].plans[0].inputs[0].extents = {1, 3, 4, 5};
  const Floats data(60);
  EXPECT_REFUSAL(Executor(load(model)).set_input(0, {data.data(), {1, 4, 5, 3}}), "channels-last");
}

TEST(Executor, AcceptsOptionsOfOtherReleases) {
  const runtime::Model model = load(scale_model({2}));
  const IngotExecutorOptions older{offsetof(IngotExecutorOptions, pin_threads), 3, -1};
  EXPECT_EQ(Executor(model, older).threads(), 3);
  struct {
    IngotExecutorOptions known;
    int64_t added;
  } newer{{sizeof newer, 2, 1}, 0};
  EXPECT_EQ(Executor(model, newer.known).threads(), 2);
  newer.added = 1;
  EXPECT_REFUSAL(Executor(model, newer.known), "needs a newer runtime");
  EXPECT_REFUSAL(Executor(model, IngotExecutorOptions{}), "struct_size");
}

TEST(Executor, UsesTheCallersBuffersInPlace) {
  Executor executor(load(scale_model({2})));
  Floats x = {1, 2};
  Floats y(2);
  executor.bind_input("x", {x.data(), {2}});
  executor.bind_output("y", y.data(), 8);
  x[0] = 10;
  executor.run();
  EXPECT_EQ(y, (Floats{30, 6}));
  EXPECT_EQ(executor.output(0).raw_data(), y.data());

  executor.bind_output("y", nullptr, 0);
  EXPECT_EQ(run_scale(executor, {0, 1}), (Floats{0, 3}));
  EXPECT_EQ(y, (Floats{30, 6}));
}

TEST(Executor, ConvertsDlpackTensors) {
  Executor executor(load(scale_model({2})));
  Floats data = {0, 1, 2, 3, 4};
  int64_t length = 2;
  DLTensor tensor{data.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, nullptr, 4};
  executor.bind_input(0, runtime::from_dlpack(tensor));
  executor.run();
  const runtime::TensorView output = executor.output(0);
  EXPECT_EQ(values_of<float>(runtime::from_dlpack(runtime::to_dlpack(output))), (Floats{3, 6}));
  tensor.strides = &length;
  EXPECT_REFUSAL(runtime::from_dlpack(tensor), "contiguous");
}

TEST(Executor, GivesDlpackTensorsTheirStrides) {
  const auto strides_of = [](const Integers& shape) {
    const runtime::TensorView view(nullptr, INGOT_FLOAT32, shape);
    const DLTensor tensor = runtime::to_dlpack(view);
    EXPECT_EQ(runtime::from_dlpack(tensor).shape(), shape);
    return tensor.strides != nullptr ? Integers(tensor.strides, tensor.strides + tensor.ndim)
                                     : Integers{};
  };
  EXPECT_EQ(strides_of({2, 1, 3, 4}), (Integers{12, 12, 4, 1}));
  EXPECT_EQ(strides_of({2, 0, 3}), (Integers{3, 3, 1}));
  EXPECT_EQ(strides_of({}), Integers{});
}

TEST(Executor, AllocatesNothingInARun) {
  Executor executor(load(scale_model({1000})), 3);
  const Floats x(1000);
  const int64_t before_setting = allocations;
  executor.set_input(0, {x.data(), {1000}});
  const int64_t before = allocations;
  ASSERT_GT(before, before_setting) << "the view's shape is allocated, and must be counted";
  for (int i = 0; i < 20; ++i) executor.run();
  executor.run_with_poll([] { return false; });
  EXPECT_EQ(allocations, before);
}

TEST(Executor, IgnoresAndKeepsTheCallersFloatingPointMode) {
  Executor executor(load(scale_model({1})));
  const Floats nearest = run_scale(executor, {0.1F});
  std::fesetround(FE_DOWNWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  const Floats result = run_scale(executor, {0.1F});
  const int mode = std::fegetround();
  const int flags = std::fetestexcept(FE_ALL_EXCEPT);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(result, nearest);
  EXPECT_EQ(mode, FE_DOWNWARD);
  EXPECT_EQ(flags, 0);
}

#if defined(__x86_64__)
TEST(Executor, ComputesWithDenormalsThatTheCallerFlushes) {
  constexpr unsigned kFlushesResultsAndOperands = 0x8040;
  const runtime::Model model = load(scale_model({1000}));
  const Floats x(1000, 0x1p-140F);
  const unsigned standard = _mm_getcsr();
  _mm_setcsr(standard | kFlushesResultsAndOperands);
  // Workers start in the mode of the thread that makes them.
  Executor executor(model, 2);
  const Floats result = run_scale(executor, x);
  const unsigned after = _mm_getcsr();
  _mm_setcsr(standard);
  EXPECT_EQ(result, Floats(1000, 0x3p-140F));
  EXPECT_EQ(after, standard | kFlushesResultsAndOperands);
}
#endif

TEST(Executor, ManyShareOneModelThatIsAlreadyReleased) {
  std::vector<IngotExecutor*> executors(8);
  {
    const runtime::Model model = load(scale_model({64}));
    const IngotExecutorOptions options{sizeof options, 2};
    for (IngotExecutor*& executor : executors) {
      runtime::check(ingot_executor_create(model.get(), &options, &executor));
    }
  }
  const auto work = [](IngotExecutor* executor, size_t first) {
    const int64_t length = 64;
    for (size_t i = first; i < first + 300; ++i) {
      Floats x(length, i);
      IngotTensor tensor{x.data(), &length, 1, INGOT_FLOAT32};
      runtime::check(ingot_executor_bind_input(executor, 0, &tensor));
      runtime::check(ingot_executor_run(executor));
      runtime::check(ingot_executor_get_output(executor, 0, &tensor));
      EXPECT_EQ(values_of<float>(runtime::TensorView(tensor)), Floats(length, 3 * i));
    }
    ingot_executor_release(executor);
  };
  std::vector<std::jthread> threads;
  for (IngotExecutor* executor : executors) {
    threads.emplace_back(work, executor, threads.size() * 1000);
  }
}

/// Copies x, of 2..8:2 rows, to y.
CompiledModel ranged_model() {
  const std::vector<Formula> shape = {{Formula::Kind::Dimension, 0}, {Formula::Kind::Number, 3}};
  CompiledModel model = empty_model();
  model.levels[0].plans = {{.inputs = {{"x", DType::Int64, {8, 3}, shape}},
                            .outputs = {{"y", DType::Int64, {8, 3}, shape}},
                            .arena_bytes = 64,
                            .steps = {{CopyStep{{Space::Input}, {Space::Output}, 192}}},
                            .dimensions = {{"rows", 2, 8, 2, 4, {Space::Arena}}}}};
  return model;
}

TEST(Executor, TakesAnyShapeInARangeAndNamesItOtherwise) {
  Executor executor(load(ranged_model()));
  const runtime::Dimension rows = executor.model().input_dimensions(0)[0];
  EXPECT_EQ(std::tuple(rows.name, rows.low, rows.high, rows.step), std::tuple("rows", 2, 8, 2));
  Integers x(30);
  std::iota(x.begin(), x.end(), 0);
  for (const int64_t size : {8, 2, 6}) {
    executor.set_input(0, {x.data(), {size, 3}});
    EXPECT_EQ(executor.next_output(0).shape, (Integers{size, 3}));
    executor.run();
    EXPECT_EQ(values_of<int64_t>(executor.output(0)), Integers(x.begin(), x.begin() + 3 * size));
  }
  for (const int64_t size : {0, 3, 10}) {
    EXPECT_REFUSAL(executor.set_input(0, {x.data(), {size, 3}}), "2..8:2");
  }
}

/// If `go`, stacks n + 1, n + 2 and so on, `trips` times; and gives the number of iterations.
CompiledModel counting_model() {
  const BufferRef go{Space::Input, 0};
  const BufferRef n{Space::Input, 1};
  const BufferRef trips{Space::Input, 2};
  const BufferRef counter{Space::Output, 1};
  const BufferRef state{Space::Arena, 0, 64};
  const std::vector<Step> body = {call(kIncrement, {state}, state),
                                  {CopyStep{state, {Space::Output, 0}, 8, counter}}};
  const LoopStep loop{counter, trips, go, 4, body, {"count (Loop)"}};
  const IfStep branch{
      go, {{CopyStep{n, state, 8}}, {loop}}, {{CopyStep{{Space::Parameter}, counter, 8}}}};
  CompiledModel model = empty_model();
  model.parameters = {parameter("zero", Tensor(DType::Int64, {}))};
  model.levels[0].plans = {
      {.inputs = {{"go", DType::Bool}, {"n", DType::Int64}, {"trips", DType::Int64}},
       .outputs =
           {{"stack", DType::Int64, {4}, {{.kind = Formula::Kind::Stored, .address = counter}}},
            {"count", DType::Int64}},
       .arena_bytes = 128,
       .steps = {{branch}}}};
  return model;
}

TEST(Executor, RunsBranchesAndLoopsAndRecoversFromFailures) {
  Executor executor(load(counting_model()));
  const auto run = [&](bool go, int64_t n, int64_t trips) {
    executor.set_input("go", {&go, {}});
    executor.set_input("n", {&n, {}});
    executor.set_input("trips", {&trips, {}});
    executor.run();
    return values_of<int64_t>(executor.output("stack"));
  };
  EXPECT_EQ(run(true, 10, 3), (Integers{11, 12, 13}));
  EXPECT_EQ(run(false, 10, 3), Integers{});
  EXPECT_EQ(run(true, 10, -1), Integers{});
  EXPECT_REFUSAL(run(true, 10, 5), "the loop in count (Loop) needs more than the 4 iterations");
  EXPECT_REFUSAL(run(true, -5, 1), "an index is out of range in node (Op)");
  EXPECT_REFUSAL(executor.output(0), "no outputs");
  EXPECT_EQ(run(true, 0, 4), (Integers{1, 2, 3, 4}));
}

}  // namespace
}  // namespace ingot::handmade
