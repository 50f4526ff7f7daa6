#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ingot {

/// The machine that code is made for.
struct Target {
  enum class Architecture : uint8_t { X86_64, AArch64 };

  Architecture architecture = Architecture::X86_64;
  /// LLVM's name for the processor, such as "znver3".
  std::string cpu;
  /// Every instruction set extension that code may use, by LLVM's names, sorted. Only ones that
  /// kernels can benefit from and that the runtime can detect are listed; others are switched off.
  std::vector<std::string> features;
  /// The thread count that schedules are chosen for. Code is right at any count.
  int threads = 1;

  /// What templates fit their tiles to. A wider vector than the processor's is lowered to several.
  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t l1_cache_bytes = int64_t{32} << 10;
  int64_t l2_cache_bytes = int64_t{512} << 10;

  bool has_feature(const std::string& name) const;
  std::string triple() const;
};

/// Reads "native" or TVM's spellings, such as "llvm -mcpu=znver3 -num-cores=2". Throws UserError.
Target parse_target(const std::string& text);

/// A spelling that parse_target() reads back, without the thread count.
std::string to_string(const Target& target);

}  // namespace ingot
