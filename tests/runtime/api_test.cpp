// What runtime.h promises beyond results: its layouts, its threads, and one copy of the weights.

#include <dirent.h>
#include <malloc.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <set>
#include <thread>

#include "codegen/artifact/writer.h"
#include "common/helpers.h"
#include "runtime/handmade.h"
#include "runtime/loading/model.h"
#include "runtime/platform/cpu.h"
#include "support/files.h"

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#include <sanitizer/allocator_interface.h>
#define INGOT_ADDRESS_SANITIZER
#endif
#endif

namespace ingot::handmade {
namespace {

using runtime::Executor;
using runtime::Model;
using Sizes = std::vector<size_t>;

// Programs that were built against an earlier release have these numbers in them.
TEST(Abi, StructuresKeepTheirLayouts) {
  EXPECT_EQ(
      (Sizes{offsetof(IngotTensor, shape), offsetof(IngotTensor, rank),
             offsetof(IngotTensor, dtype), offsetof(IngotTensor, memory), sizeof(IngotTensor)}),
      (Sizes{8, 16, 20, 24, 32}));
  EXPECT_EQ(
      (Sizes{offsetof(IngotPort, shape), offsetof(IngotPort, rank), offsetof(IngotPort, dtype),
             offsetof(IngotPort, bytes), offsetof(IngotPort, data_dependent), sizeof(IngotPort)}),
      (Sizes{8, 16, 20, 24, 32, 40}));
  EXPECT_EQ((Sizes{offsetof(IngotModelFiles, library), offsetof(IngotModelFiles, parameters),
                   sizeof(IngotModelFiles)}),
            (Sizes{16, 32, 48}));
  EXPECT_EQ(
      (Sizes{offsetof(IngotModelOptions, device), offsetof(IngotModelOptions, level),
             offsetof(IngotExecutorOptions, threads), offsetof(IngotExecutorOptions, pin_threads),
             offsetof(IngotExecutorOptions, stream)}),
      (Sizes{8, 16, 8, 12, 16}));
}

TEST(Api, EachThreadHasItsOwnLastError) {
  IngotModel* model = nullptr;
  EXPECT_EQ(ingot_model_load("/no/such/folder", nullptr, &model), INGOT_ERROR_FILE);
  std::thread([&] {
    EXPECT_EQ(ingot_model_load_linked(nullptr, nullptr, &model), INGOT_ERROR_ARGUMENT);
    EXPECT_STREQ(ingot_last_error(), "linked is null");
  }).join();
  EXPECT_TRUE(contains(ingot_last_error(), "/no/such/folder"));
  EXPECT_EQ(model, nullptr);
}

TEST(Api, ExecutorsReadTheCallersOneCopyOfTheWeights) {
  const CompiledModel compiled = scale_model({1});
  const Artifact artifact(compiled);
  const std::string& graph = artifact.graph;
  const std::string& library = artifact.library;
  const engine::Mapping weights(artifact.parameters.size());
  std::ranges::copy(bytes_of(artifact.parameters), weights.data());
  const Model model(IngotModelFiles{graph.data(), graph.size(), library.data(), library.size(),
                                    weights.data(), weights.size()});
  Executor first(model, 1);
  Executor second(model, 1);
  // Only a test may do this. The scale is the file's last number.
  reinterpret_cast<float*>(weights.data() + weights.size())[-1] = 10;
  EXPECT_EQ(run_scale(first, {2}).at(0), 20);
  EXPECT_EQ(run_scale(second, {3}).at(0), 30);
}

TEST(Api, TheDefaultThreadCountFollowsAffinity) {
  const Model model = load(scale_model({1}));
  EXPECT_EQ(Executor(model).threads(), ingot_default_threads());
  std::thread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(engine::allowed_cores().back(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(Executor(model).threads(), 1);
  }).join();
}

std::set<int> numbers_in(const char* folder) {
  std::set<int> numbers;
  DIR* listing = opendir(folder);
  if (listing == nullptr) return numbers;
  while (const dirent* entry = readdir(listing)) {
    if (entry->d_name[0] != '.') numbers.insert(std::stoi(entry->d_name));
  }
  closedir(listing);
  return numbers;
}

/// How many cores each worker of a new executor may run on.
std::vector<int> cores_of_workers(const IngotExecutorOptions& options) {
  const Model model = load(scale_model({1}));
  const std::set<int> earlier = numbers_in("/proc/self/task");
  const Executor executor(model, options);
  std::vector<int> counts;
  for (const int thread : numbers_in("/proc/self/task")) {
    cpu_set_t cores;
    if (earlier.contains(thread) || sched_getaffinity(thread, sizeof cores, &cores) != 0) continue;
    counts.push_back(CPU_COUNT(&cores));
  }
  return counts;
}

TEST(Api, OnlyWorkersArePinnedAndOnlyIfAsked) {
  const std::vector<int> allowed = engine::allowed_cores();
  if (allowed.size() < 2) GTEST_SKIP() << "needs two cores";
  constexpr size_t kSize = sizeof(IngotExecutorOptions);
  EXPECT_EQ(cores_of_workers({kSize, 3, 0}), std::vector(2, static_cast<int>(allowed.size())));
  EXPECT_EQ(cores_of_workers({kSize, 3, 1}), std::vector(2, 1));
  EXPECT_EQ(engine::allowed_cores(), allowed);
}

TEST(Api, ALoadedModelHoldsNoFileDescriptor) {
  const std::set<int> before = numbers_in("/proc/self/fd");
  // Each library is loaded through the same number, and must still be itself.
  std::vector<Executor> executors;
  for (const int variant : {0, 1, 0, 1}) executors.emplace_back(load(scale_model({1}, variant)), 2);
  EXPECT_EQ(numbers_in("/proc/self/fd"), before);
  executors.erase(executors.begin());
  std::vector<float> results;
  for (Executor& executor : executors) results.push_back(run_scale(executor, {1}).at(0));
  EXPECT_EQ(results, (std::vector<float>{4, 3, 4}));
}

/// The status of a child of fork() that does `work`. One that hangs is ended by SIGALRM.
int status_of_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(work() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

TEST(Api, AChildOfForkRunsAndReleasesAnInheritedExecutor) {
  const Model model = load(scale_model({1000}));
  const std::vector<float> x(1000, 2);
  const auto is_right = [&](Executor& executor) {
    return run_scale(executor, x) == std::vector<float>(1000, 6);
  };
  // The workers are still polling at the first fork, and asleep at the second.
  for (const int microseconds : {0, 50'000}) {
    for (const int runs : {0, 3}) {
      std::optional<Executor> executor(std::in_place, model, 4);
      ASSERT_TRUE(is_right(*executor));
      usleep(microseconds);
      const auto in_child = [&] {
        bool is_well = true;
        for (int i = 0; i < runs; ++i) is_well = is_well && is_right(*executor);
        // The new workers may get the stacks, and so the handles, of the parent's.
        Executor own(model, 4);
        executor.reset();
        return is_well && is_right(own);
      };
      ASSERT_EQ(status_of_child(in_child), 0);
      EXPECT_TRUE(is_right(*executor));
    }
  }
}

size_t heap_bytes() {
#ifdef INGOT_ADDRESS_SANITIZER
  return __sanitizer_get_current_allocated_bytes();
#else
  return mallinfo2().uordblks;
#endif
}

TEST(Api, AThousandLoadsLeakNothing) {
  const TemporaryFolder folder;
  write_artifact(scale_model({1}), folder.path());
  const auto use = [&](int times) {
    for (int i = 0; i < times; ++i) {
      Executor executor(Model(folder.path()), 2);
      ASSERT_EQ(run_scale(executor, {1}).at(0), 3);
    }
  };
  // Pages, since neighbouring anonymous mappings merge into one.
  const auto mapped_pages = [] { return std::stol(read_file("/proc/self/statm")); };
  use(10);
  const std::set<int> descriptors = numbers_in("/proc/self/fd");
  [[maybe_unused]] const int64_t pages_before = mapped_pages();
  const size_t heap_before = heap_bytes();
  ASSERT_GT(heap_before, 0);
  use(1000);
  // The least allocation takes 32 bytes, and the allocator's caches hold on to a few.
  EXPECT_LT(heap_bytes(), heap_before + 16000);
#ifndef INGOT_ADDRESS_SANITIZER  // It maps memory for its record of each thread.
  EXPECT_LT(mapped_pages(), pages_before + 500);
#endif
  EXPECT_FALSE(contains(read_file("/proc/self/maps"), "deploy_"));
  EXPECT_EQ(numbers_in("/proc/self/fd"), descriptors);
}

/// The level "two" multiplies by 2 and needs `features`; the model itself multiplies by 3.
CompiledModel two_levels(const std::vector<std::string>& features, int64_t weights = 2) {
  CompiledModel model = scale_model({1});
  model.levels[0].cpu = "three";
  CompiledLevel level = model.levels[0];
  level.cpu = "two";
  level.cpu_features = features;
  level.plans[0].steps = {call(kScale, {{Space::Input}, {Space::Parameter, 1}}, {Space::Output})};
  model.levels.push_back(level);
  const Tensor data(DType::Float32, {weights});
  data.data<float>()[0] = 1;
  data.data<float>()[1] = 2;
  model.parameters.push_back(parameter("other", data));
  return model;
}

TEST(Levels, TheBestThatRunsHereIsPickedUnlessOneIsNamed) {
  const auto factor = [](const CompiledModel& compiled, const char* level) {
    const TemporaryFolder folder;
    write_artifact(compiled, folder.path());
    const IngotModelOptions options{sizeof options, 0, level};
    Executor executor(Model(folder.path(), &options), 1);
    return std::pair(executor.model().level(), run_scale(executor, {1}).at(0));
  };
  using Result = std::pair<std::string, float>;
  EXPECT_EQ(factor(two_levels({}), nullptr), Result("two", 2));
  EXPECT_EQ(factor(two_levels({}), "three"), Result("three", 3));
  EXPECT_EQ(factor(two_levels({"amx-future"}), nullptr), Result("three", 3));
  EXPECT_REFUSAL(factor(two_levels({"amx-future"}), "two"), "uses amx-future");
  EXPECT_REFUSAL(factor(two_levels({}), "four"), "it has three, two");
}

TEST(Levels, OtherLevelsWeightsLeaveMemoryAfterTheirCheck) {
  constexpr int64_t kKib = 4096;
  const TemporaryFolder folder;
  write_artifact(two_levels({}, kKib * 256), folder.path());
  const auto resident_kib = [&](const std::string& level) {
    const engine::Model model(folder.path(), 0, level);
    const std::string maps = read_file("/proc/self/smaps");
    return std::stol(maps.substr(maps.find("Rss:", maps.find("deploy_param.params")) + 4, 30));
  };
  EXPECT_GE(resident_kib("two"), kKib);
  EXPECT_LT(resident_kib("three"), kKib / 8);
}

}  // namespace
}  // namespace ingot::handmade
