#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

/// The type that the operands of a model's float32 contractions may be rounded to.
enum class Precision : uint8_t { Float32, Float16, BFloat16, Int8 };

/// "fp32", "fp16", "bf16" or "int8".
std::string to_string(Precision precision);
/// Throws UserError.
Precision parse_precision(const std::string& text);

/// An NVIDIA GPU, or a range of them.
struct Gpu {
  /// Compute capabilities, such as 86 for sm_86, ascending. Schedules suit the first.
  std::vector<int> architectures;
  int64_t max_threads_per_block = 1024;
  int64_t max_shared_memory_per_block = 49152;
  int64_t registers_per_block = 65536;
  /// What default schedules try to keep busy.
  int64_t multiprocessors = 40;
  /// Whether that number is only the usual one of the architecture.
  bool assumes_multiprocessors = false;
};

/// Describes the GPU at hand, or throws.
using GpuProbe = std::function<Gpu()>;

/// The machine that code is made for.
struct Target {
  enum class Architecture : uint8_t { X86_64, AArch64 };

  Architecture architecture = Architecture::X86_64;
  /// LLVM's name for the processor, such as "znver3".
  std::string cpu;
  /// Every instruction set extension that code may use, by LLVM's names, sorted. Only ones that
  /// kernels can benefit from and that the runtime can detect are listed; others are switched off.
  std::vector<std::string> features;
  /// Extensions that templates plan for, although the code may not use them: their operations
  /// become plain arithmetic. So every schedule can be tested on every machine.
  std::vector<std::string> emulated_features;
  /// The thread count that schedules are chosen for. Code is right at any count.
  int threads = 1;

  /// What templates fit their tiles to. A wider vector than the processor's is lowered to several.
  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t l1_cache_bytes = int64_t{32} << 10;
  int64_t l2_cache_bytes = int64_t{512} << 10;

  Precision precision = Precision::Float32;
  /// If set, kernels run there, and the rest describes its host. Only backend_for() and the CUDA
  /// back end look at it.
  std::optional<Gpu> gpu;

  bool has_feature(const std::string& name) const;
  /// Whether it has the feature, or emulates it.
  bool plans_for(const std::string& name) const;
  /// Whether the processor has instructions between float16 and float32.
  bool converts_float16() const;
  std::string triple() const;
};

/// Reads "native" or TVM's spellings, such as "llvm -mcpu=znver3 -num-cores=2". Throws UserError.
/// `probe` is asked about a `cuda` that names no architecture.
Target parse_target(const std::string& text, const GpuProbe& probe = {});

/// A spelling that parse_target() reads back, without the thread count.
std::string to_string(const Target& target);
/// What tuning records are kept under. It is the same whichever narrow features a machine hides.
std::string tuning_name(const Target& target);

}  // namespace ingot
