#include "tuner/tuner.h"

#include <algorithm>

#include "support/error.h"
#include "tuner/arrangement.h"
#include "tuner/rounds.h"

namespace ingot {
namespace {

// A kernel that wins alone may lose within the model. So new winners face the whole model now and
// then, and a later one that fails there does not cost the gain of an earlier one. This returns
// with the last stage still to run.
void search_in_stages(TuningRun& run, Rounds& rounds, double latency, double end, double grace) {
  const double comparing = std::max(1.5, kFewestComparisonRuns * latency);
  const double shortest = 12 * (run.assembly_seconds() + comparing);
  while (true) {
    const double length = std::max(shortest, (now() - run.settings().start) / 4);
    const double stage_end = now() + length;
    if (stage_end + (length / 2) > end) return;
    rounds.run(stage_end, grace);
    // It has run out of trials or of candidates.
    if (now() < stage_end) return;
    keep_what_helps(run, Judged::New, now() + run.assembly_seconds() + comparing);
  }
}

std::optional<ModelComparison> search_and_judge(TuningRun& run, Rounds& rounds) {
  const TuningSettings& settings = run.settings();
  // 0 if the whole model cannot be timed.
  const double latency = run.tasks().empty() ? 0 : profile_default_model(run).value_or(0);

  // The search ends early enough for all that follows it.
  const double assembly = run.assembly_seconds();
  const double share = std::isfinite(settings.seconds) ? 0.04 * settings.seconds : 1;
  const double comparing =
      latency > 0 ? std::max(std::min(share, 20.), kFewestComparisonRuns * latency) : 0;
  const double grace = std::min(share / 2, 2.);
  const double search_end = run.deadline() - comparing - assembly - (grace / 2);
  if (latency > 0) search_in_stages(run, rounds, latency, search_end, grace);
  rounds.run(search_end, grace);
  const worker::Waiting last_wait = run.runners().waits().latest();
  if (last_wait.seconds > 0 && rounds.status().trials == 0) throw TuningHeldUp{last_wait.holder};
  if (latency == 0) return std::nullopt;
  return keep_what_helps(run, Judged::All,
                         std::min(run.deadline(), now() + assembly + comparing + grace));
}

TuningResult tune(TuningRun& run, const ProgramBuilder& build, const GenerateOptions& compilation) {
  Arrangement arrangement = tune_arrangement(run, build);
  run.take_programs(arrangement.programs);
  run.compile_default();
  Rounds rounds(run);
  TuningResult result{.programs = std::move(arrangement.programs)};
  try {
    result.comparison = search_and_judge(run, rounds);
  } catch (const TuningHeldUp& held_up) {
    if (rounds.status().trials == 0) throw;
    run.observer().on_note(fmt::format(
        "warning: the time ran out while waiting for {}. The latest winners have not been compared "
        "within the whole model; the same command resumes, and does that",
        held_up.holder));
  }
  if (result.comparison) result.comparison->default_seconds /= arrangement.relative;
  if (run.settings().compiles_after) result.model = run.compile_result(compilation);
  result.status = rounds.status();
  run.secure_records();
  return result;
}

}  // namespace

TuningResult tune_model(const ProgramBuilder& build, const TuningSettings& settings,
                        TuningObserver& observer, const GenerateOptions& compilation) {
  std::optional<TuningRun> run;
  try {
    return tune(run.emplace(settings, observer), build, compilation);
  } catch (const TuningInterrupted&) {
    if (run) run->secure_records();
    refuse("interrupted; {} holds every finished trial, and the same command resumes from there",
           settings.database);
  } catch (const TuningHeldUp& held_up) {
    refuse("the time ran out before the first trial, while waiting for {}. {}", held_up.holder,
           kWaitRemedy);
  }
}

}  // namespace ingot
