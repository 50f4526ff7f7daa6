// Prints this machine's float32 multiply-add rate: the best of several short bursts.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
constexpr int kChains = 24;
#elif defined(__AVX__)
constexpr int kLanes = 8;
constexpr int kChains = 12;
#elif defined(__aarch64__)
constexpr int kLanes = 4;
constexpr int kChains = 24;
#else
constexpr int kLanes = 4;
constexpr int kChains = 12;
#endif
constexpr int kSteps = 10'000'000;

using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

/// Independent chains, as many as fit the registers, so that no unit waits for a result.
void multiply_add() {
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  Vector chains[kChains];
  for (Vector& chain : chains) chain = Vector{} + opaque;
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 24
    for (Vector& chain : chains) chain = chain * factor + factor;
  }
  for (const Vector& chain : chains) {
    for (int lane = 0; lane < kLanes; ++lane) opaque = chain[lane];
  }
}

double burst_gflops(int threads) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::jthread> workers;
  for (int i = 0; i < threads; ++i) workers.emplace_back(multiply_add);
  workers.clear();
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return 2.0 * kLanes * kChains * kSteps * threads / time.count();
}

}  // namespace

int main(int argc, char** argv) {
  const int threads = argc == 2 ? std::atoi(argv[1]) : 0;
  if (threads < 1) {
    std::fputs("Usage: ingot-peak THREADS\n", stderr);
    return 2;
  }
  double best = 0;
  for (int burst = 0; burst < 20; ++burst) best = std::max(best, burst_gflops(threads));
  std::printf("{\"gflops\": %.1f}\n", best);
}
