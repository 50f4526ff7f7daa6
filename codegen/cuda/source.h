#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codegen/loop/kernel.h"

namespace ingot::cuda {

/// CUDA C++ that needs the prelude and no header.
struct Source {
  std::string text;
  /// One for each phase.
  std::vector<std::string> entry_points;
  bool can_fault = false;
  /// How many of those that Collective::Kind::Arrive takes.
  int64_t counters = 0;
  /// The shared memory that each launch must ask for. 0 if the source declares its own.
  int64_t launch_shared_bytes = 0;
};

struct SourceOptions {
  /// Whether elementary functions may flush subnormal numbers to zero.
  bool is_half_precision = false;
  /// Lets ptxas take so many registers that a multiprocessor may hold only one block.
  bool may_take_all_registers = false;
};

Source print_source(const Kernel& kernel, const std::string& symbol, const SourceOptions& options);

/// The types and functions that kernels are written in.
std::string_view prelude();

}  // namespace ingot::cuda
