#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ingot {

/// What the scheduler knows of a task.
struct TaskOutlook {
  /// The time of all its calls in one run of the model, with the best schedule so far.
  double seconds = 0;
  int64_t trials = 0;
  int64_t trials_since_gain = 0;
  /// The share by which its last gain cut its time.
  double last_gain = 0;
  /// Whether it can be tuned, and has candidates left.
  bool is_open = false;
};

/// Spends trials where the model's latency can fall most.
class TaskScheduler {
 public:
  /// Up to `count` open tasks, the most promising first. A task that has long brought no gain is
  /// stopped early, and gets another chance only when all have been.
  std::vector<size_t> pick(const std::vector<TaskOutlook>& tasks, size_t count);

  bool is_stopped(const TaskOutlook& task) const { return task.trials_since_gain >= patience_; }

 private:
  int64_t patience_ = 64;
};

}  // namespace ingot
