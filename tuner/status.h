#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tuner/database/record.h"

namespace ingot {

struct TaskStatus {
  size_t number = 0;
  std::string summary;
  /// Per call.
  int64_t flop = 0;
  int count = 0;
  /// Of all its calls in one run of the model. 0 until it has been measured.
  double default_seconds = 0;
  double seconds = 0;
  /// With those of earlier runs.
  int64_t trials = 0;
  int64_t failures = 0;
  /// Why it gets no trials now, if so.
  std::string state;
};

struct TuningStatus {
  std::vector<TaskStatus> tasks;
  /// Of this run.
  int64_t trials = 0;
  int64_t failures = 0;
  /// Candidates that were over a limit, and never built.
  int64_t dropped = 0;
  double elapsed = 0;
  /// Infinite without a time limit.
  double remaining = 0;

  double default_seconds() const {
    double total = 0;
    for (const TaskStatus& task : tasks) total += task.default_seconds;
    return total;
  }
  double seconds() const {
    double total = 0;
    for (const TaskStatus& task : tasks) total += task.seconds;
    return total;
  }
};

/// Follows a tuning run, one call at a time but from any thread.
class TuningObserver {
 public:
  virtual ~TuningObserver() = default;
  /// During the steps before and after the search. `total` is 0 where it is unknown.
  virtual void on_progress(const std::string& /*activity*/, size_t /*done*/, size_t /*total*/) {}
  virtual void on_note(const std::string& /*text*/) {}
  /// A record that this run wrote, about the task of that number.
  virtual void on_record(size_t /*task*/, const Record& /*record*/) {}
  virtual void on_status(const TuningStatus& /*status*/) {}
};

}  // namespace ingot
