#pragma once

#include <atomic>
#include <cmath>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "codegen/lower_task.h"
#include "support/timing.h"

namespace ingot {

struct TuningSettings {
  Target target;
  /// Whether the target was taken from this machine, which the runners must then be like.
  bool is_native = true;
  AlgorithmLimits limits;
  std::string database;

  /// The whole run, with the compilation that `compiles_after` announces, ends about `seconds`
  /// after `start`, or after `trials` new trials.
  double start = now();
  double seconds = HUGE_VAL;
  int64_t trials = INT64_MAX;
  bool compiles_after = false;
  /// Ends the run early when it turns true.
  const std::atomic<bool>* interrupt = nullptr;

  /// Shell commands that start workers. None means this machine.
  std::vector<std::string> runners;
  /// Positions in group_tasks(). None means all.
  std::set<size_t> tasks;
  /// False to sample at random, as a yardstick for the search.
  bool is_guided = true;
  uint64_t seed = 0;

  /// Where candidates come from. Tests plant faulty ones here.
  std::function<Kernel(const Task&, const Target&, const AlgorithmLimits&, Chooser&)> lower =
      lower_task;
};

}  // namespace ingot
