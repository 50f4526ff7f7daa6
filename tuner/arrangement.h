#pragma once

#include "tuner/tuning_run.h"

namespace ingot {

struct Arrangement {
  std::vector<Program> programs;
  /// Its time over the default arrangement's, both with default schedules.
  double relative = 1;
};

/// Tries the other answer to each choice that changes which tasks there are, on the whole model, as
/// far as a small share of the run's time allows. Returns the best that the database then has.
Arrangement tune_arrangement(TuningRun& run, const ProgramBuilder& build);

}  // namespace ingot
