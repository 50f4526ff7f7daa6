#include "tuner/tuner.h"

#include <algorithm>

#include "support/error.h"
#include "tuner/rounds.h"

namespace ingot {
namespace {

TuningResult run(Workshop& workshop, const GenerateOptions& compilation) {
  const TuningSettings& settings = workshop.settings();
  workshop.compile_default();
  const std::optional<double> latency =
      workshop.tasks().empty() ? std::nullopt : profile_default_model(workshop);

  // The search ends early enough for all that follows it.
  const double assembly = workshop.assembly_seconds();
  const double share = std::isfinite(settings.seconds) ? 0.04 * settings.seconds : 1;
  const double comparing =
      latency ? std::max(std::min(share, 20.), kFewestComparisonRuns * *latency) : 0;
  const double grace = std::min(share / 2, 2.);
  const double comparison_end =
      settings.start + settings.seconds - (settings.compiles_after ? assembly : 0);
  Rounds rounds(workshop);
  rounds.run(comparison_end - comparing - assembly - (grace / 2), grace);

  TuningResult result;
  if (latency) {
    result.comparison =
        keep_what_helps(workshop, std::min(comparison_end, now() + assembly + comparing + grace));
  }
  if (settings.compiles_after) result.model = workshop.compile_best(compilation);
  result.status = rounds.status();
  return result;
}

}  // namespace

TuningResult tune_programs(const std::vector<Program>& programs, const TuningSettings& settings,
                           TuningObserver& observer, const GenerateOptions& compilation) {
  try {
    Workshop workshop(programs, settings, observer);
    return run(workshop, compilation);
  } catch (const TuningInterrupted&) {
    refuse("interrupted; {} holds every finished trial, and the same command resumes from there",
           settings.database);
  }
}

}  // namespace ingot
