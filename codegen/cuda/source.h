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
};

Source print_source(const Kernel& kernel, const std::string& symbol);

/// The types and functions that kernels are written in.
std::string_view prelude();

}  // namespace ingot::cuda
