// The runtime against the stand-in driver, and what the emulator and the stand-in must catch.

#include <cuda.h>

#include <cstring>
#include <thread>

#include "common/helpers.h"
#include "cuda/emulated_run.h"
#include "cuda/standin/driver.h"
#include "graph/pipeline/layers.h"
#include "ingot/dlpack.hpp"
#include "runtime/cuda/resources.h"

namespace ingot {
namespace {

namespace gpu = engine::cuda;

// ---- The runtime's own declarations are cuda.h's, up to the names of types ----

template <typename A, typename B>
constexpr bool is_passed_alike() {
  if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B>) {
    using Ours = std::remove_cv_t<std::remove_pointer_t<A>>;
    if constexpr (std::is_void_v<Ours>) {
      return true;
    } else {
      return is_passed_alike<Ours, std::remove_pointer_t<B>>();
    }
  } else {
    return sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B> &&
           std::is_floating_point_v<A> == std::is_floating_point_v<B>;
  }
}

template <typename... Ours, typename... Theirs>
constexpr bool are_alike(gpu::Result (* /*ours*/)(Ours...), CUresult (* /*theirs*/)(Theirs...)) {
  return (is_passed_alike<Ours, Theirs>() && ...);
}

#define CHECK_FUNCTION(name, symbol, parameters) \
  static_assert(are_alike(decltype(gpu::Driver::name){}, &(symbol)));
INGOT_CUDA_FUNCTIONS(CHECK_FUNCTION)
#define CHECK_CONSTANT(name, theirs, value) static_assert(gpu::name == (theirs));
INGOT_CUDA_CONSTANTS(CHECK_CONSTANT)

/// Changes the stand-in's machine while it lives.
class Setting {
 public:
  Setting(const char* name, const char* value) : name_(std::string("INGOT_STANDIN_") + name) {
    setenv(name_.c_str(), value, 1);
  }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { unsetenv(name_.c_str()); }

 private:
  std::string name_;
};

Graph small_network() {
  Layers layers;
  const Value y = layers.silu(layers.convolve(layers.input({1, 8, 6, 6}), 16, 3));
  return finish(layers.builder, {layers.softmax(y, 1)});
}

// ---- Planted faults ----

// Calls `change` on each list of statements, inner ones first.
void edit(Statements& body, const std::function<void(Statements&)>& change) {
  for (Statement& statement : body) {
    if (auto* loop = std::get_if<For>(&statement.action)) edit(loop->body, change);
    if (auto* branch = std::get_if<When>(&statement.action)) edit(branch->then_body, change);
  }
  change(body);
}

bool is_barrier(const Statement& statement) {
  const auto* collective = std::get_if<Collective>(&statement.action);
  return collective != nullptr && collective->kind == Collective::Kind::Barrier;
}

std::string fault_after(const std::function<void(Kernel&, Statements&)>& change) {
  GpuOptions options{.fixed = {{"double_buffer", 0}, {"splits", 1}}};
  options.tamper = [&](Kernel& kernel) {
    if (kernel.template_name != "gpu_contraction") return;
    edit(kernel.phases[0].body, [&](Statements& body) { change(kernel, body); });
  };
  return emulates_correctly(small_network(), options).message();
}

std::string fault_after_moving_stores(int64_t distance) {
  return fault_after([&](Kernel& kernel, Statements& body) {
    for (Statement& statement : body) {
      auto* store = std::get_if<Store>(&statement.action);
      if (store != nullptr && store->buffer == kernel.outputs[0])
        store->index = store->index + distance;
    }
  });
}

TEST(Emulator, PassesAnUntouchedKernel) { EXPECT_EQ(fault_after_moving_stores(0), ""); }

TEST(Emulator, CatchesAMissingBarrier) {
  // The second only keeps the next step from overwriting what slower threads still read.
  const std::string without_second = fault_after([](Kernel&, Statements& body) {
    if (!body.empty() && is_barrier(body.back())) body.pop_back();
  });
  EXPECT_TRUE(contains(without_second, "race: no barrier"));
  const std::string without_any =
      fault_after([](Kernel&, Statements& body) { std::erase_if(body, is_barrier); });
  EXPECT_TRUE(contains(without_any, "nothing has written shared"));
}

// It lands in the arena, where a real GPU would not notice it.
TEST(Emulator, CatchesAStrayWrite) {
  EXPECT_TRUE(contains(fault_after_moving_stores(4), "stray write"));
}

TEST(Emulator, CatchesABarrierThatSomeThreadsSkip) {
  const std::string fault = fault_after([](Kernel& kernel, Statements& body) {
    if (&body != &kernel.phases[0].body) return;
    body.push_back({When{lt(kernel.phases[0].thread, 5), {{Collective{}}}, {}}});
  });
  EXPECT_TRUE(contains(fault, "deadlock"));
}

TEST(Emulator, CatchesAMisalignedVector) {
  Layers layers;
  const Value concatenation =
      layers.builder.concat({layers.input({1}), layers.silu(layers.input({8}))}, 0);
  const Graph graph = finish(layers.builder, {concatenation});
  EXPECT_TRUE(emulates_correctly(graph, {}));
  const GpuOptions forgetful{.tamper = [](Kernel& kernel) { kernel.unaligned.clear(); }};
  EXPECT_TRUE(contains(emulates_correctly(graph, forgetful).message(), "misaligned"));
}

// Its second convolution reads float16, and has enough depth for several stages.
Graph half_network() {
  Layers layers;
  const Value y = layers.silu(layers.convolve(layers.input({1, 8, 6, 6}), 64, 1));
  return finish(layers.builder, {layers.convolve(y, 32, 3)});
}

std::string fault_after_changing_waits(const std::function<void(Collective&)>& change) {
  GpuOptions options{"cuda -arch=sm_86 -precision=fp16", 0, {{"stages", 3}, {"splits", 1}}};
  options.tamper = [&](Kernel& kernel) {
    edit(kernel.phases[0].body, [&](Statements& body) {
      for (Statement& statement : body) {
        auto* wait = std::get_if<Collective>(&statement.action);
        if (wait != nullptr && wait->kind == Collective::Kind::AwaitCopies) change(*wait);
      }
    });
  };
  return emulates_correctly(half_network(), options, "stages=3").message();
}

TEST(Emulator, CatchesAMissingWaitForACopy) {
  EXPECT_EQ(fault_after_changing_waits([](Collective&) {}), "");
  EXPECT_TRUE(contains(fault_after_changing_waits([](Collective& wait) { wait = {}; }),
                       "no wait for the copy"));
  EXPECT_TRUE(contains(fault_after_changing_waits([](Collective& wait) { wait.operands = {2}; }),
                       "no wait for the copy"));
}

TEST(Emulator, FindsBankConflictsAndNoneInTensorCoreProducts) {
  const Setting watch("NO_CONFLICTS", "gpu_contraction");
  for (uint64_t seed = 0; seed < 4; ++seed) {
    EXPECT_TRUE(emulates_correctly(half_network(), {"cuda -arch=sm_86 -precision=fp16", seed}));
  }
  // Float32 tiles store their data transposed.
  EXPECT_TRUE(contains(emulates_correctly(half_network(), {}).message(), "bank conflict"));
}

TEST(StandIn, EnforcesContextAndCaptureRules) {
  const gpu::Gpu device(0);
  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc(&address, 8), CUDA_ERROR_INVALID_CONTEXT);
  const gpu::ContextScope context(device);
  EXPECT_EQ(cuStreamBeginCapture(CU_STREAM_LEGACY, CU_STREAM_CAPTURE_MODE_GLOBAL),
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_REFUSAL(gpu::Graph(device, [](const gpu::Stream& stream) { stream.wait(); }), "(900)");
  EXPECT_REFUSAL(
      gpu::Graph(device, [&](const gpu::Stream&) { gpu::allocate(device, 8, "a word"); }), "(900)");
}

TEST(StandIn, EnforcesLaunchLimits) {
  const GpuOptions options{.tamper = [](Kernel& kernel) { kernel.phases[0].items = 0; }};
  EXPECT_TRUE(
      contains(emulates_correctly(small_network(), options).message(), "beyond the limits"));
}

// ---- The runtime ----

class GpuRuntime : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_EQ(standin::report().live_objects, 0);
    CUcontext current = nullptr;
    cuCtxGetCurrent(&current);
    EXPECT_EQ(current, nullptr);
  }

  testing::AssertionResult is_right(const void* data) const {
    const Tensor got(wanted_.dtype(), wanted_.extents());
    std::memcpy(got.data<void>(), data, got.bytes().size());
    return matches(got, wanted_);
  }

  const Graph graph_ = small_network();
  const Tensor input_ = random_inputs(graph_, 1)[0];
  const Tensor wanted_ = interpret(graph_, {input_})[0];
};

TEST_F(GpuRuntime, UploadsWeightsOnceAndReplaysOneGraph) {
  const EmulatedModel compiled(graph_);
  const auto model = compiled.load();
  const standin::Report before = standin::report();
  engine::Executor first(model, 0);
  engine::Executor second(model, 0);
  first.set_input(0, view_of(input_));
  second.bind_input(0, view_of(input_));
  for (int i = 0; i < 2; ++i) {
    std::thread other([&] { second.run(); });
    first.run();
    other.join();
  }
  EXPECT_TRUE(is_right(first.output(0).data));
  EXPECT_TRUE(is_right(second.output(0).data));
  EXPECT_TRUE(first.device_seconds().has_value());
  const standin::Report after = standin::report();
  EXPECT_EQ(after.allocations - before.allocations, 2);
  EXPECT_EQ(after.graph_launches - before.graph_launches, 4);
  EXPECT_EQ(after.kernel_launches, before.kernel_launches);
  EXPECT_EQ(after.uploaded_bytes - before.uploaded_bytes, 3 * std::ssize(input_.bytes()));
  EXPECT_EQ(after.pageable_bytes, before.pageable_bytes);
}

TEST_F(GpuRuntime, LetsIndependentBranchesOverlap) {
  Layers net;
  const Value trunk = net.silu(net.convolve(net.input({1, 8, 6, 6}), 16, 3));
  std::vector<Value> heads;
  for (const int64_t channels : {8, 16, 24}) {
    heads.push_back(net.convolve(
        net.silu(net.convolve(net.silu(net.convolve(trunk, channels, 3)), 8, 3)), 4, 1));
  }
  EXPECT_TRUE(emulates_correctly(finish(net.builder, heads), {.fixed = {{"splits", 2}}}));
  EXPECT_EQ(standin::report().graph_nodes, 10);
  EXPECT_EQ(standin::report().graph_depth, 4);
}

TEST_F(GpuRuntime, UsesTheCallersDeviceBuffersInPlaceAndNeedNotWait) {
  const EmulatedModel compiled(graph_);
  const gpu::Gpu device(0);
  const gpu::ContextScope context(device);
  const gpu::Stream stream(device);
  engine::Executor executor(compiled.load(), 0, false, stream.get());
  std::vector<char> result(wanted_.bytes().size());
  const auto memory = gpu::allocate(device, 1 << 20, "the buffers");
  const auto copied_bytes_with = [&](size_t in, size_t out) {
    stream.upload(memory.get() + in, input_.data<void>(), input_.bytes().size());
    IngotTensor tensor = view_of(input_);
    tensor.memory = INGOT_MEMORY_CUDA;
    tensor.data = std::bit_cast<void*>(memory.get() + in);
    executor.bind_input(0, tensor);
    executor.bind_output(0, std::bit_cast<void*>(memory.get() + out), result.size(), tensor.memory);
    const int64_t before = standin::report().copied_bytes;
    std::ranges::fill(result, 0);
    stream.download(result.data(), memory.get() + in, 16);
    executor.start();
    EXPECT_EQ(std::ranges::count(result, 0), std::ssize(result)) << "the stream was waited for";
    stream.download(result.data(), memory.get() + out, result.size());
    executor.wait();
    EXPECT_TRUE(is_right(result.data()));
    return standin::report().copied_bytes - before;
  };
  EXPECT_EQ(copied_bytes_with(0, 8192), 0);
  EXPECT_EQ(copied_bytes_with(8192, 8192), std::ssize(input_.bytes()));
  // However many addresses there are, the results are right.
  for (size_t i = 2; i < 12; ++i) copied_bytes_with(0, 8192 * i);
  EXPECT_EQ(copied_bytes_with(0, 8192), 0);
}

TEST_F(GpuRuntime, FallsBackOnPtxWhenACubinDoesNotLoad) {
  const Setting refuse("REFUSE", "ingot-stand-in cubin");
  EXPECT_TRUE(matches(EmulatedModel(graph_).run({input_})[0], wanted_));
}

TEST_F(GpuRuntime, TakesAChosenDeviceWithTheCallersStreamAndBuffers) {
  const Setting devices("DEVICES", "2");
  const EmulatedModel compiled(graph_);
  const gpu::Gpu device(1);
  const gpu::ContextScope context(device);
  const gpu::Stream stream(device);
  const size_t bytes = wanted_.bytes().size();
  const auto in = gpu::allocate(device, input_.bytes().size() + 4, "the input");
  const auto out = gpu::allocate(device, bytes, "the output");
  // Not waited for, so only the same stream sees it. Nor is it aligned beyond its elements.
  stream.upload(in.get() + 4, input_.data<void>(), input_.bytes().size());

  engine::Executor executor(compiled.load(1), 0, false, stream.get());
  IngotTensor tensor = view_of(input_);
  tensor.memory = INGOT_MEMORY_CUDA;
  EXPECT_REFUSAL(executor.bind_input(0, tensor), "is said to be on the GPU");
  tensor.data = std::bit_cast<void*>(in.get() + 4);
  executor.bind_input(0, tensor);
  executor.bind_output(0, std::bit_cast<void*>(out.get()), bytes, INGOT_MEMORY_CUDA);
  executor.run();
  EXPECT_EQ(executor.output(0).memory, INGOT_MEMORY_CUDA);
  std::vector<char> result(bytes);
  stream.download(result.data(), out.get(), bytes);
  stream.wait();
  EXPECT_TRUE(is_right(result.data()));
}

TEST_F(GpuRuntime, RefusesOutputsThatOverlapOnTheGpu) {
  Layers net;
  const Value x = net.input({8});
  const Graph graph = finish(net.builder, {net.relu(x), net.silu(x)});
  const EmulatedModel compiled(graph);
  const gpu::Gpu device(0);
  const gpu::ContextScope context(device);
  const auto memory = gpu::allocate(device, 64, "the outputs");
  engine::Executor executor(compiled.load(), 0, false, nullptr);
  executor.set_input(0, view_of(random_inputs(graph, 1)[0]));
  executor.bind_output(0, std::bit_cast<void*>(memory.get()), 32, INGOT_MEMORY_CUDA);
  executor.bind_output(1, std::bit_cast<void*>(memory.get() + 28), 32, INGOT_MEMORY_CUDA);
  EXPECT_REFUSAL(executor.run(), "overlap");
  executor.bind_output(1, std::bit_cast<void*>(memory.get() + 32), 32, INGOT_MEMORY_CUDA);
  EXPECT_NO_THROW(executor.run());
}

TEST_F(GpuRuntime, TakesAndGivesDlpackTensorsOnTheGpu) {
  const EmulatedModel compiled(graph_);
  const gpu::Gpu device(0);
  const gpu::ContextScope context(device);
  const gpu::Stream stream(device);
  std::vector<char> result(wanted_.bytes().size());
  const auto in = gpu::allocate(device, 64 + input_.bytes().size(), "the input");
  const auto out = gpu::allocate(device, result.size(), "the output");
  stream.upload(in.get() + 64, input_.data<void>(), input_.bytes().size());
  Extents shape = input_.extents();
  DLTensor given{std::bit_cast<void*>(in.get()),
                 {kDLCUDA, 0},
                 4,
                 {kDLFloat, 32, 1},
                 shape.data(),
                 nullptr,
                 64};

  engine::Executor executor(compiled.load(), 0, false, stream.get());
  executor.bind_input(0, runtime::from_dlpack(given).get());
  executor.bind_output(0, std::bit_cast<void*>(out.get()), result.size(), INGOT_MEMORY_CUDA);
  executor.run();
  const runtime::TensorView output(executor.output(0));
  const DLTensor taken = runtime::to_dlpack(output);
  EXPECT_EQ(taken.device.device_type, kDLCUDA);
  stream.download(result.data(), std::bit_cast<gpu::DevicePointer>(taken.data), result.size());
  stream.wait();
  EXPECT_TRUE(is_right(result.data()));

  given.device.device_id = 1;
  EXPECT_REFUSAL(runtime::from_dlpack(given), "is on GPU 1, not 0");
  const runtime::TensorView on_second = runtime::from_dlpack(given, 1);
  EXPECT_EQ(runtime::to_dlpack(on_second, 1).device.device_id, 1);
  given.device.device_type = kDLVulkan;
  EXPECT_REFUSAL(runtime::from_dlpack(given), "in host memory or on a CUDA device");
}

TEST_F(GpuRuntime, NamesWhatTheMachineLacks) {
  const EmulatedModel compiled(graph_, {"cuda -arch=sm_80,sm_86"});
  EXPECT_REFUSAL(compiled.load(1), "there is no GPU 1: this machine has 1");
  {
    const Setting older("ARCHITECTURE", "75");
    EXPECT_REFUSAL(compiled.load(), "is for the architecture sm_80 sm_86");
  }
  for (const char* architecture : {"80", "89", "90"}) {
    const Setting other("ARCHITECTURE", architecture);
    EXPECT_TRUE(matches(compiled.run({input_})[0], wanted_));
  }
  const Setting memory("MEMORY", "1000");
  EXPECT_REFUSAL(compiled.load(), "too little memory to hold the weights");
}

TEST_F(GpuRuntime, ReportsADeviceFault) {
  const Setting fault("FAULT", "gpu_rows");
  EXPECT_REFUSAL(EmulatedModel(graph_).run({input_}), "CUDA_ERROR_ILLEGAL_ADDRESS");
}

TEST_F(GpuRuntime, NamesTheNodeOfABadIndexAndRunsAgain) {
  GraphBuilder builder;
  const Value x = builder.input("x", DType::Float32, {3});
  const Value at = builder.input("at", DType::Int64, {1});
  builder.set_origin("lookup (Gather)", "y");
  const Value y =
      builder.compute({1}, [&](const Indices& i) { return x({checked_index(at(i), 3)}); });
  const EmulatedModel compiled(finish(builder, {y}));
  engine::Executor executor(compiled.load(), 0);
  executor.set_input(0, view_of(floats({3}, {5, 6, 7})));
  executor.set_input(1, view_of(integers({1}, {3})));
  EXPECT_REFUSAL(executor.run(), "an index is out of range in lookup (Gather)");
  executor.set_input(1, view_of(integers({1}, {2})));
  executor.run();
  EXPECT_EQ(*static_cast<const float*>(executor.output(0).data), 7);
}

TEST_F(GpuRuntime, IsCancelledBetweenKernelsAndRunsAgain) {
  struct Canceller : engine::StepObserver {
    explicit Canceller(engine::Executor& executor) : executor(executor) {}
    void before(const engine::KernelStep& /*step*/) override { ++started; }
    void after(const engine::KernelStep& /*step*/) override { executor.cancel(); }
    engine::Executor& executor;
    int started = 0;
  };
  const EmulatedModel compiled(graph_);
  engine::Executor executor(compiled.load(), 0);
  executor.bind_input(0, view_of(input_));
  Canceller canceller(executor);
  EXPECT_REFUSAL(executor.run(&canceller), "the run was cancelled");
  EXPECT_EQ(canceller.started, 1);
  executor.run();
  EXPECT_TRUE(is_right(executor.output(0).data));
}

TEST_F(GpuRuntime, AChildOfForkIsToldWhyAndNeverCallsTheDriver) {
  const EmulatedModel compiled(graph_);
  auto executor = std::make_unique<engine::Executor>(compiled.load(), 0);
  executor->bind_input(0, view_of(input_));
  const auto in_child = [&] {
    const int64_t objects = standin::report().live_objects;
    const bool is_told = refuses([&] { executor->run(); }, "does not survive fork()") &&
                         refuses([&] { compiled.load(); }, "does not survive fork()");
    executor.reset();
    _exit(is_told && standin::report().live_objects == objects ? 0 : 1);
  };
  EXPECT_EXIT(in_child(), testing::ExitedWithCode(0), "");
  executor->run();
  EXPECT_TRUE(is_right(executor->output(0).data));
}

TEST(GpuTarget, ReadsEverySpelling) {
  const auto canonical = [](const std::string& text) {
    const std::string full = to_string(parse_target(text));
    EXPECT_EQ(to_string(parse_target(full)), full);
    return full.substr(0, full.find(" -mtriple"));
  };
  EXPECT_EQ(canonical("cuda --arch sm_90,sm_75 -precision=fp16"),
            "cuda -arch=sm_75,sm_90 -precision=fp16");
  EXPECT_EQ(canonical(R"({"kind": "cuda", "arch": "sm_86", "max_threads_per_block": 512,
                          "max_shared_memory_per_block": 49152, "thread_warp_size": 32})"),
            "cuda -arch=sm_86 -max_threads_per_block=512");
  EXPECT_EQ(canonical("nvidia/tesla-p100"), "cuda -arch=sm_60 -multiprocessors=56");
  EXPECT_EQ(parse_target("nvidia/jetson-orin-nano").triple(), "aarch64-linux-gnu");
  EXPECT_EQ(canonical("cuda -arch=sm_90a"), "cuda -arch=sm_90");
  EXPECT_EQ(parse_target("cuda -arch=sm_90").gpu->multiprocessors, 132);
  EXPECT_EQ(canonical("cuda -arch=sm_90 -multiprocessors=40"),
            "cuda -arch=sm_90 -multiprocessors=40");
  EXPECT_EQ(canonical("nvidia/geforce-rtx-5090"), "cuda -arch=sm_120 -multiprocessors=170");
  EXPECT_REFUSAL(parse_target("nvidia/jetson-tx2"), "ends at CUDA 10.2");
  EXPECT_REFUSAL(parse_target("cuda"), "needs an architecture");
  EXPECT_REFUSAL(parse_target("cuda -arch=86"), "-arch=86 is not supported");
  EXPECT_REFUSAL(parse_target("cuda -arch=sm_86 -blocks=2"), "-blocks is unknown");
  EXPECT_REFUSAL(parse_target("nvidia/riva-128"), "nvidia/tesla-t4");
}

}  // namespace
}  // namespace ingot
