#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/profile.h"
#include "tuner/database/catalog.h"

namespace ingot {

/// How tuning went for the kernels of one profile, by the tuner's own measurements.
struct TuningCurve {
  struct Trial {
    size_t kernel = 0;
    /// Its time over the default schedule's. None if it failed.
    std::optional<double> relative;
  };
  struct Point {
    size_t trials = 0;
    /// What the tuned kernels take in one run, with the schedules in use after so many trials.
    double seconds = 0;
  };

  /// In order of time.
  std::vector<Trial> trials;
  /// One for the defaults, and one for each change of a schedule. None without trials.
  std::vector<Point> points;
  /// By kernel, for those that were tuned.
  std::map<size_t, TaskHistory> histories;
};

TuningCurve read_tuning_curve(const std::string& database, const engine::Manifest& manifest,
                              const Profile& profile, Reporter& reporter);

}  // namespace ingot
