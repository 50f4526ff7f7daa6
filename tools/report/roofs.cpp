#include "tools/report/roofs.h"

#include <algorithm>
#include <array>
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
  /// Of one instruction.
  int multiply_adds;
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

// A burst of instructions that add products of `factor` (%2) to a chain (%0), with a spare register
// (%1). They are in assembly, since a compiler would have to know each extension to be given them.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define INGOT_BURST(name, Vector, instructions)                              \
  void name() {                                                              \
    const Vector factor{};                                                   \
    Vector spare{};                                                          \
    Vector chains[kChains]{};                                                \
    for (int step = 0; step < kSteps; ++step) {                              \
      _Pragma("GCC unroll 24") for (Vector & chain : chains) {               \
        asm volatile(instructions                                            \
                     : "+" INGOT_REGISTER(chain), "=&" INGOT_REGISTER(spare) \
                     : INGOT_REGISTER(factor));                              \
      }                                                                      \
    }                                                                        \
  }
// NOLINTEND(bugprone-macro-parentheses)

struct NarrowBurst {
  std::string_view operands;
  /// Empty if every processor has it.
  std::string_view feature;
  Burst burst;
};

// Of each type, the fastest comes first.
// clang-format off
#ifdef __x86_64__
#define INGOT_REGISTER "x"
[[gnu::target("avx512f")]] INGOT_BURST(bytes_512, Floats16, "vpdpbusd %2, %2, %0")
[[gnu::target("avx")]] INGOT_BURST(bytes_256, Floats8, "%{vex%} vpdpbusd %2, %2, %0")
[[gnu::target("avx512f")]] INGOT_BURST(words_512_fused, Floats16, "vpdpwssd %2, %2, %0")
[[gnu::target("avx512f")]] INGOT_BURST(words_512, Floats16, "vpmaddwd %2, %2, %1; vpaddd %1, %0, %0")
[[gnu::target("avx")]] INGOT_BURST(words_256_fused, Floats8, "%{vex%} vpdpwssd %2, %2, %0")
[[gnu::target("avx")]] INGOT_BURST(words_256, Floats8, "vpmaddwd %2, %2, %1; vpaddd %1, %0, %0")
INGOT_BURST(words_128, Floats4, "movdqa %2, %1; pmaddwd %2, %1; paddd %1, %0")
[[gnu::target("avx512f")]] INGOT_BURST(bfloats_512, Floats16, "vdpbf16ps %2, %2, %0")

// One product of matrices takes as long as 32 other instructions.
template <bool kOnBytes>
void matrices() {
  alignas(64) std::array<uint8_t, 64> shapes{1};
  for (size_t i = 0; i < 8; ++i) shapes[16 + 2 * i] = 64, shapes[48 + i] = 16;
  asm volatile("ldtilecfg %0" : : "m"(shapes));
  for (int step = 0; step < kChains * kSteps / 32 / 2; ++step) {
    if (kOnBytes) asm volatile("tdpbusd %tmm3, %tmm2, %tmm0; tdpbusd %tmm3, %tmm2, %tmm1");
    else asm volatile("tdpbf16ps %tmm3, %tmm2, %tmm0; tdpbf16ps %tmm3, %tmm2, %tmm1");
  }
  asm volatile("tilerelease");
}

constexpr auto kNarrowBursts = std::to_array<NarrowBurst>({
    {"int8", "amx-int8", {matrices<true>, 512}},
    {"bfloat16", "amx-bf16", {matrices<false>, 256}},
    {"int8", "avx512vnni", {bytes_512, 64}},
    {"int8", "avxvnni", {bytes_256, 32}},
    {"int16", "avx512vnni", {words_512_fused, 32}},
    {"int16", "avx512bw", {words_512, 32}},
    {"int16", "avxvnni", {words_256_fused, 16}},
    {"int16", "avx2", {words_256, 16}},
    {"int16", "", {words_128, 8}},
    {"bfloat16", "avx512bf16", {bfloats_512, 32}},
});
#else
#define INGOT_REGISTER "w"
[[gnu::target("arch=armv8.2-a+i8mm")]] INGOT_BURST(byte_matrices, Floats4, "smmla %0.4s, %2.16b, %2.16b")
[[gnu::target("arch=armv8.2-a+dotprod")]] INGOT_BURST(bytes, Floats4, "sdot %0.4s, %2.16b, %2.16b")
INGOT_BURST(words, Floats4, "smlal %0.4s, %2.4h, %2.4h")
[[gnu::target("arch=armv8.2-a+bf16")]] INGOT_BURST(bfloat_matrices, Floats4, "bfmmla %0.4s, %2.8h, %2.8h")

constexpr auto kNarrowBursts = std::to_array<NarrowBurst>({
    {"int8", "i8mm", {byte_matrices, 32}},
    {"int8", "dotprod", {bytes, 16}},
    {"int16", "", {words, 4}},
    {"bfloat16", "bf16", {bfloat_matrices, 16}},
});
#endif
// clang-format on

double measure(const Burst& burst, int threads) {
  return 2.0 * burst.multiply_adds * kChains * kSteps * threads /
         best_seconds(threads, [&](int, int) { burst.run(); });
}

}  // namespace

double measure_peak_flops(const std::vector<std::string>& cpu_features, int threads) {
  return measure(burst_for(cpu_features), threads);
}

std::optional<double> measure_peak(const std::string& operands,
                                   const std::vector<std::string>& cpu_features, int threads) {
  if (operands == "float32") return measure_peak_flops(cpu_features, threads);
  for (const auto& [type, feature, burst] : kNarrowBursts) {
    if (type == operands && (feature.empty() || std::ranges::count(cpu_features, feature) > 0)) {
      return measure(burst, threads);
    }
  }
  return operands == "int8" ? measure_peak("int16", cpu_features, threads) : std::nullopt;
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
