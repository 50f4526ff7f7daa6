#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/session.h"

namespace ingot {

/// The seconds that each of `runs` runs took, after a warm-up. Without a count, of as many as fit
/// in a few seconds. `observer` sees the warm-up too.
std::vector<double> time_runs(Session& session, std::optional<int64_t> runs, Reporter& reporter,
                              engine::StepObserver* observer = nullptr);

/// What one step of the plan costs in a run.
struct StepCost {
  const engine::KernelStep* step = nullptr;
  /// More than one in a loop.
  int64_t calls = 0;
  /// The median call's time, times the calls.
  double seconds = 0;
  /// Of one call, at the sizes that it had. The mean, where they differ.
  int64_t flop = 0;
};

struct Profile {
  /// In the order in which they first ran.
  std::vector<StepCost> steps;
  /// The median run's, with the steps' timers running.
  double seconds = 0;
  size_t runs = 0;
};

Profile profile(Session& session, std::optional<int64_t> runs, Reporter& reporter);

/// Operations a second, by the name of an operand type.
using Peaks = std::map<std::string, double>;

/// This processor's, for float32 and each other type that the session's kernels multiply in, where
/// it has instructions for it. None for a GPU.
Peaks measure_peaks(Session& session);

/// The median seconds of a run by the GPU's own clock, without the copies in and out.
double time_on_device(Session& session, size_t runs);

}  // namespace ingot
