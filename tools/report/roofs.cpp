#include "tools/report/roofs.h"

#include <algorithm>
#include <barrier>
#include <cstdint>
#include <functional>
#include <numeric>
#include <thread>

#include "support/timing.h"

namespace ingot {
namespace {

/// The least seconds in which all `threads` do a round of `work` together. Rounds are many and
/// about a millisecond long, so that on a busy machine too some go undisturbed.
double best_seconds(int threads, const std::function<void(int thread, int round)>& work) {
  constexpr int kRounds = 128;
  std::vector<double> marks;
  marks.reserve(kRounds + 1);
  std::barrier meeting(threads, [&]() noexcept { marks.push_back(now()); });
  const auto take_part = [&](int thread) {
    for (int round = 0; round <= kRounds; ++round) {
      meeting.arrive_and_wait();
      if (round < kRounds) work(thread, round);
    }
  };
  std::vector<std::jthread> others;
  for (int thread = 1; thread < threads; ++thread) others.emplace_back(take_part, thread);
  take_part(0);
  others.clear();
  std::adjacent_difference(marks.begin(), marks.end(), marks.begin());
  return *std::min_element(marks.begin() + 1, marks.end());
}

/// Enough to fill every multiply-add unit's pipeline, and few enough for the registers.
#ifdef __aarch64__
constexpr int kChains = 24;
#else
constexpr int kChains = 12;
#endif
constexpr int kSteps = 600'000;

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

template <typename Vector>
[[gnu::always_inline]] inline void multiply_and_add() {
  volatile float unknown = 0.25F;
  const Vector half = Vector{} + 2 * unknown;
  Vector chains[kChains];
  for (Vector& chain : chains) chain = half + unknown;
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 24
    for (Vector& chain : chains) chain = half * chain + half;
  }
  for (const Vector& chain : chains) {
    for (size_t lane = 0; lane < sizeof(Vector) / sizeof(float); ++lane) unknown = chain[lane];
  }
}

struct Burst {
  void (*run)();
  int lanes;
};

void burst_128() { multiply_and_add<Floats4>(); }
#ifdef __x86_64__
[[gnu::target("avx")]] void burst_256() { multiply_and_add<Floats8>(); }
[[gnu::target("avx,fma")]] void burst_256_fused() { multiply_and_add<Floats8>(); }
[[gnu::target("avx512f")]] void burst_512() { multiply_and_add<Floats16>(); }
#endif

Burst burst_for([[maybe_unused]] const std::vector<std::string>& features) {
#ifdef __x86_64__
  const auto has = [&](const char* name) { return std::ranges::count(features, name) > 0; };
  if (has("avx512f")) return {burst_512, 16};
  if (has("avx")) return {has("fma") ? burst_256_fused : burst_256, 8};
#endif
  return {burst_128, 4};
}

}  // namespace

double measure_peak_flops(const std::vector<std::string>& cpu_features, int threads) {
  const Burst burst = burst_for(cpu_features);
  return 2.0 * burst.lanes * kChains * kSteps * threads /
         best_seconds(threads, [&](int, int) { burst.run(); });
}

double measure_bandwidth(int threads) {
  // Larger than the caches that one process gets, and still fit for a small board.
  constexpr size_t kBytes = 256 << 20;
  const std::vector<uint64_t> words(kBytes / sizeof(uint64_t), 1);
  // Each round reads other words than the last, up to 16 MiB a thread.
  const size_t slices = std::max(16 / threads, 1);
  const size_t share = words.size() / slices / threads;
  const double seconds = best_seconds(threads, [&](int thread, int round) {
    const uint64_t* first = words.data() + (round % slices * threads + thread) * share;
    [[maybe_unused]] const volatile uint64_t sum =
        std::accumulate(first, first + share, uint64_t{0});
  });
  return static_cast<double>(threads * share * sizeof(uint64_t)) / seconds;
}

}  // namespace ingot
