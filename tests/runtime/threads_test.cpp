#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "common/helpers.h"
#include "runtime/execution/kernel_host.h"
#include "runtime/execution/thread_pool.h"
#include "runtime/platform/cpu.h"
#include "support/files.h"

namespace ingot::engine {
namespace {

template <typename Body>
void for_each(ThreadPool& pool, int64_t items, Body body) {
  const auto call = [](void* closure, int64_t first, int64_t last, int thread) {
    for (int64_t item = first; item < last; ++item) (*static_cast<Body*>(closure))(item, thread);
  };
  pool.for_each(items, call, &body);
}

TEST(ThreadPool, DoesEachItemOnceAtAnyCount) {
  std::mt19937 random(3);
  for (const int threads : {1, 2, 3, 17}) {
    ThreadPool pool(threads, threads == 3);
    for (int round = 0; round < 1000; ++round) {
      std::vector<int> visits(random() % (round % 50 == 0 ? 5000 : 20));
      for_each(pool, std::ssize(visits), [&](int64_t item, int) { ++visits.at(item); });
      ASSERT_EQ(visits, std::vector<int>(visits.size(), 1));
      if (round % 100 == 0) usleep(1000);
    }
  }
}

bool is_asleep(pid_t worker) {
  const std::string status = read_file("/proc/self/task/" + std::to_string(worker) + "/stat");
  return status.find("(ingot-pool) S") != std::string::npos;
}

TEST(ThreadPool, WorkersSleepWhenIdleAndWakeForWork) {
  constexpr int kThreads = 4;
  ThreadPool pool(kThreads);
  for (int round = 0; round < 3; ++round) {
    // No item ends until all have started, so each needs a thread of its own.
    std::atomic<int> started = 0;
    std::vector<pid_t> ids(kThreads);
    for_each(pool, kThreads, [&](int64_t, int thread) {
      ids[thread] = gettid();
      for (++started; started < kThreads;) usleep(100);
    });
    EXPECT_EQ(ids[0], gettid());
    const auto all_asleep = [&] { return std::all_of(ids.begin() + 1, ids.end(), is_asleep); };
    for (int wait = 0; wait < 10000 && !all_asleep(); ++wait) usleep(1000);
    EXPECT_TRUE(all_asleep());
  }
}

TEST(ThreadPool, OthersStealFromAThreadThatIsStuck) {
  ThreadPool pool(2);
  std::atomic<int> done = 0;
  for_each(pool, 10, [&](int64_t item, int) {
    while (item == 0 && done < 9) usleep(100);
    ++done;
  });
  EXPECT_EQ(done, 10);
}

TEST(KernelHost, ServesLibmInTheOrderOfTheAbi) {
  const IngotKernel kernel = [](void* const*, IngotKernelContext* context) {
    const double x = 0.5;
    const std::vector<double> wanted = {exp(x),     log(x),   tanh(x),     erf(x),      log1p(x),
                                        expm1(x),   sin(x),   cos(x),      tan(x),      asin(x),
                                        acos(x),    atan(x),  sinh(x),     cosh(x),     asinh(x),
                                        acosh(1.5), atanh(x), pow(x, 0.3), fmod(x, 0.3)};
    ASSERT_EQ(wanted.size(), INGOT_MATH_FUNCTION_COUNT);
    for (size_t i = 0; i < wanted.size(); ++i) {
      EXPECT_DOUBLE_EQ(context->math[i](i == INGOT_MATH_ACOSH ? 1.5 : x, 0.3), wanted[i]) << i;
    }
  };
  EXPECT_EQ(KernelHost(KernelHost::Options{}).call(kernel, nullptr), INGOT_FAULT_NONE);
}

std::optional<int> limit_with(const std::map<std::string, std::string>& files) {
  const TemporaryFolder root;
  for (const auto& [path, content] : files) write_file(root / path, {bytes_of(content)});
  return cgroup_core_limit(root.path());
}

TEST(CpuQuota, IsTheLeastOfTheCgroupAndItsAncestors) {
  EXPECT_EQ(limit_with({}), std::nullopt);
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000"}}),
            std::nullopt);
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "0::/a/b\n"},
                        {"sys/fs/cgroup/a/cpu.max", "250000 100000\n"},
                        {"sys/fs/cgroup/a/b/cpu.max", "800000 100000\n"}}),
            3);
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "3:cpuset:/x\n2:cpu,cpuacct:/docker/id\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            1);
}

#if defined(__x86_64__)
TEST(CpuFeatures, AgreeWithTheCompilersOwnDetection) {
  const std::vector<std::string> names = host_cpu_features();
  const auto has = [&](const char* name) { return std::count(names.begin(), names.end(), name); };
#define EXPECT_FEATURE(name) EXPECT_EQ(has(name) > 0, __builtin_cpu_supports(name) != 0) << (name)
  EXPECT_FEATURE("sse2");
  EXPECT_FEATURE("sse4.2");
  EXPECT_FEATURE("avx");
  EXPECT_FEATURE("avx2");
  EXPECT_FEATURE("fma");
  EXPECT_FEATURE("bmi2");
  EXPECT_FEATURE("avx512f");
  EXPECT_FEATURE("avx512vl");
  EXPECT_FEATURE("avx512vnni");
}
#endif

}  // namespace
}  // namespace ingot::engine
