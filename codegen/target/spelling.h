#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/target/target.h"

namespace ingot {

/// As many as the runtime takes.
inline constexpr int kMostThreads = 4096;

/// A target as the user wrote it, before anything is looked up about its processor.
struct TargetSpelling {
  /// "native", "llvm", "cuda" or a GPU's tag. A CPU's tag is already replaced by what it means.
  std::string kind;
  std::map<std::string, std::string> options;
};

/// Reads words or a JSON object. Throws UserError, with the nearest name for an unknown kind.
TargetSpelling read_target_spelling(const std::string& text, Precision work = Precision::Float32);

/// The names that stand for a processor or a board, such as "raspberry-pi/4b-aarch64".
std::vector<std::string> cpu_tags();

/// As parse_target(), where -mcpu may list several processors: one target for each, the least
/// demanding first. These are the *levels* of one library. Those of `portable` depend on `work`,
/// the type of the model's products.
std::vector<Target> parse_levels(const std::string& text, const GpuProbe& probe = {},
                                 Precision work = Precision::Float32);

}  // namespace ingot
