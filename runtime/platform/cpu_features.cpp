#include <algorithm>
#include <array>
#include <cstdint>

#include "runtime/platform/cpu.h"
#include "runtime/platform/error.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#else
#error "Ingot runs on x86-64 and AArch64"
#endif

namespace ingot::engine {
namespace {

/// A bit in one of the words that describe the processor.
struct Feature {
  const char* name;
  int word;
  int bit;
  /// Registers that the system must also save on a context switch, as bits of XCR0.
  uint64_t saved_state = 0;
};

#if defined(__x86_64__)

constexpr std::string_view kArchitecture = "x86_64";
enum Word : uint8_t { Leaf1C, Leaf1D, Leaf7B, Leaf7C, Leaf7D, Leaf7Sub1A, Extended1C };
constexpr uint64_t kYmm = 0x06;
constexpr uint64_t kZmm = 0xE6;
constexpr uint64_t kTiles = 0x60000;

constexpr auto kFeatures = std::to_array<Feature>({
    {"cx8", Leaf1D, 8},
    {"cmov", Leaf1D, 15},
    {"sse", Leaf1D, 25},
    {"sse2", Leaf1D, 26},
    {"sse3", Leaf1C, 0},
    {"ssse3", Leaf1C, 9},
    {"fma", Leaf1C, 12, kYmm},
    {"cx16", Leaf1C, 13},
    {"sse4.1", Leaf1C, 19},
    {"sse4.2", Leaf1C, 20},
    {"crc32", Leaf1C, 20},
    {"movbe", Leaf1C, 22},
    {"popcnt", Leaf1C, 23},
    {"avx", Leaf1C, 28, kYmm},
    {"f16c", Leaf1C, 29, kYmm},
    {"bmi", Leaf7B, 3},
    {"avx2", Leaf7B, 5, kYmm},
    {"bmi2", Leaf7B, 8},
    {"avx512f", Leaf7B, 16, kZmm},
    {"evex512", Leaf7B, 16, kZmm},
    {"avx512dq", Leaf7B, 17, kZmm},
    {"avx512ifma", Leaf7B, 21, kZmm},
    {"avx512cd", Leaf7B, 28, kZmm},
    {"avx512bw", Leaf7B, 30, kZmm},
    {"avx512vl", Leaf7B, 31, kZmm},
    {"avx512vbmi", Leaf7C, 1, kZmm},
    {"avx512vbmi2", Leaf7C, 6, kZmm},
    {"avx512vnni", Leaf7C, 11, kZmm},
    {"amx-bf16", Leaf7D, 22, kTiles},
    {"amx-tile", Leaf7D, 24, kTiles},
    {"amx-int8", Leaf7D, 25, kTiles},
    {"avx512fp16", Leaf7D, 23, kZmm},
    {"avxvnni", Leaf7Sub1A, 4, kYmm},
    {"avx512bf16", Leaf7Sub1A, 5, kZmm},
    {"lzcnt", Extended1C, 5},
    {"prfchw", Extended1C, 8},
});

struct Registers {
  unsigned a = 0, b = 0, c = 0, d = 0;
};

/// All zero for a leaf that the processor lacks.
Registers cpuid(unsigned leaf, unsigned subleaf = 0) {
  Registers registers;
  __get_cpuid_count(leaf, subleaf, &registers.a, &registers.b, &registers.c, &registers.d);
  return registers;
}

std::vector<uint64_t> feature_words() {
  const Registers one = cpuid(1);
  const Registers seven = cpuid(7);
  return {one.c, one.d, seven.b, seven.c, seven.d, cpuid(7, 1).a, cpuid(0x80000001).c};
}

uint64_t saved_state(const std::vector<uint64_t>& words) {
  constexpr uint64_t kSystemUsesXsave = uint64_t{1} << 27;
  if ((words[Leaf1C] & kSystemUsesXsave) == 0) return 0;
  uint32_t state = 0;
  asm volatile("xgetbv" : "=a"(state) : "c"(0) : "edx");
  return state;
}

#else

constexpr std::string_view kArchitecture = "aarch64";
enum Word : uint8_t { Capabilities, Capabilities2 };

constexpr auto kFeatures = std::to_array<Feature>({
    {"fp-armv8", Capabilities, 0},
    {"neon", Capabilities, 1},
    {"crc", Capabilities, 7},
    {"lse", Capabilities, 8},
    {"fullfp16", Capabilities, 10},
    {"rdm", Capabilities, 12},
    {"dotprod", Capabilities, 20},
    {"sve", Capabilities, 22},
    {"fp16fml", Capabilities, 23},
    {"sve2", Capabilities2, 1},
    {"i8mm", Capabilities2, 13},
    {"bf16", Capabilities2, 14},
});

std::vector<uint64_t> feature_words() { return {getauxval(AT_HWCAP), getauxval(AT_HWCAP2)}; }

uint64_t saved_state(const std::vector<uint64_t>& /*words*/) { return 0; }

#endif

}  // namespace

std::vector<std::string> host_cpu_features() {
  const std::vector<uint64_t> words = feature_words();
  const uint64_t saved = saved_state(words);
  std::vector<std::string> names;
  for (const Feature& feature : kFeatures) {
    const bool present = ((words[feature.word] >> feature.bit) & 1) != 0;
    if (present && (feature.saved_state & ~saved) == 0) names.emplace_back(feature.name);
  }
  return names;
}

bool ask_for_tile_registers() {
#if defined(__x86_64__)
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

std::string_view host_architecture() { return kArchitecture; }

std::string missing_features(const std::vector<std::string>& wanted,
                             const std::vector<std::string>& present) {
  std::string missing;
  for (const std::string& name : wanted) {
    if (std::find(present.begin(), present.end(), name) != present.end()) continue;
    missing += (missing.empty() ? "" : ", ") + name;
  }
  return missing;
}

void require_cpu(const std::string& architecture, const std::vector<std::string>& features) {
  constexpr std::string_view kRemedy = "; compile it with a --target that describes this machine";
  if (architecture != kArchitecture) {
    fail(INGOT_ERROR_UNSUPPORTED,
         {"the code is for ", architecture, ", and this machine is ", kArchitecture, kRemedy});
  }
  const std::string missing = missing_features(features, host_cpu_features());
  if (!missing.empty()) {
    fail(INGOT_ERROR_UNSUPPORTED,
         {"the code uses ", missing, ", which this processor lacks", kRemedy});
  }
  if (std::count(features.begin(), features.end(), "amx-tile") > 0 && !ask_for_tile_registers()) {
    fail(INGOT_ERROR_UNSUPPORTED,
         {"the code uses AMX, which the system does not grant this process: Linux is older than "
          "5.16, or a thread has a signal stack of under 12 kB. Enlarge that, or compile with "
          "--target \"native -mattr=-amx-tile\""});
  }
}

}  // namespace ingot::engine
