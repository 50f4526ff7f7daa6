#include "tuner/search/scheduler.h"

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

/// The seconds that the next few trials are likely to save.
double promise_of(const TaskOutlook& task) {
  // Gains thin out as the trials add up, and a recent one suggests another nearby.
  const double by_experience = 0.1 / (1 + (static_cast<double>(task.trials) / 8));
  const double by_momentum = std::min(task.last_gain, 0.2) / 2 *
                             std::exp2(-static_cast<double>(task.trials_since_gain) / 8);
  return task.seconds * (by_experience + by_momentum);
}

}  // namespace

std::vector<size_t> TaskScheduler::pick(const std::vector<TaskOutlook>& tasks, size_t count) {
  std::vector<size_t> open;
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (tasks[i].is_open) open.push_back(i);
  }
  if (open.empty()) return {};

  // Tasks too small to matter must not keep the stopped ones waiting.
  double total = 0;
  for (const size_t i : open) total += tasks[i].seconds;
  const auto is_spent = [&](size_t i) {
    return is_stopped(tasks[i]) ||
           tasks[i].seconds < 0.02 * total / static_cast<double>(open.size());
  };
  while (std::all_of(open.begin(), open.end(), is_spent)) patience_ *= 2;
  std::erase_if(open, [&](size_t i) { return is_stopped(tasks[i]); });

  std::stable_sort(open.begin(), open.end(),
                   [&](size_t a, size_t b) { return promise_of(tasks[a]) > promise_of(tasks[b]); });
  // Filling a round is no reason to try a task that promises next to nothing.
  const double least = promise_of(tasks[open.front()]) / 4;
  std::erase_if(open, [&](size_t i) { return promise_of(tasks[i]) < least; });
  open.resize(std::min(count, open.size()));
  return open;
}

}  // namespace ingot
