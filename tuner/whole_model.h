#pragma once

#include <optional>

#include "tuner/tuning_run.h"

// Measurements of the whole model, in which each kernel meets the caches that it really will.
namespace ingot {

/// Runs a model_request(). The times are those of each model's kernels, one model after another.
worker::Outcome time_models(TuningRun& run, const Request& request);

/// Tells each task what its default schedule costs within the model. Returns the seconds of one
/// run, or none, after a warning, if the model cannot run on random inputs.
std::optional<double> profile_default_model(TuningRun& run);

struct ModelComparison {
  double default_seconds = 0;
  /// With the time of what took the place of each winner that was rejected.
  double tuned_seconds = 0;
  int kept = 0;
  int rejected = 0;
};

/// Which winners a comparison judges.
enum class Judged : uint8_t { New, All };

/// Runs the tuned model against the default one until about `deadline`, and records for each judged
/// winner whether it is kept. None if there is no such winner, or if the models cannot run.
std::optional<ModelComparison> keep_what_helps(TuningRun& run, Judged judged, double deadline);

/// For each kernel that is judged, the share of the default's time that it has to beat.
using Thresholds = std::vector<std::optional<double>>;

/// Which of the judged kernels to keep, given each kernel's time in each round of both models.
std::vector<bool> pick_helpful(const Thresholds& thresholds,
                               const std::vector<std::vector<double>>& by_default,
                               const std::vector<std::vector<double>>& tuned);

/// The fewest runs of a model that keep_what_helps() makes.
inline constexpr int kFewestComparisonRuns = 4 * 7;

}  // namespace ingot
