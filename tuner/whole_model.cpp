#include "tuner/whole_model.h"

#include <algorithm>

#include "support/error.h"

namespace ingot {
namespace {

using Series = std::vector<std::vector<double>>;

std::optional<Series> time_or_warn(TuningRun& run, const Request& request) {
  const worker::Outcome outcome = time_models(run, request);
  if (outcome.stage.empty()) return outcome.times;
  run.observer().on_note(fmt::format(
      "warning: the whole model cannot be timed on random inputs, so kernels are judged alone: {}",
      outcome.error));
  return std::nullopt;
}

/// The sum, in each round, of `first`'s kernels where `use_first` and else `second`'s.
std::vector<double> totals(const std::vector<bool>& use_first, const Series& first,
                           const Series& second) {
  std::vector<double> sums(first.front().size());
  for (size_t kernel = 0; kernel < first.size(); ++kernel) {
    const std::vector<double>& times = use_first[kernel] ? first[kernel] : second[kernel];
    for (size_t round = 0; round < sums.size(); ++round) sums[round] += times[round];
  }
  return sums;
}

/// The tuned model's time over the default's, had the rejected kernels been left as they were.
PairedRatio model_ratio(const Thresholds& thresholds, const std::vector<bool>& kept,
                        const Series& by_default, const Series& tuned) {
  std::vector<bool> as_measured;
  for (size_t i = 0; i < kept.size(); ++i) as_measured.push_back(kept[i] || !thresholds[i]);
  return paired_ratio(totals(as_measured, tuned, by_default), totals(kept, by_default, by_default));
}

}  // namespace

worker::Outcome time_models(TuningRun& run, const Request& request) {
  // A second attempt, since the first may only have met a hiccup of the machine.
  for (int attempt = 1;; ++attempt) {
    const std::optional<worker::Outcome> outcome =
        run.runners().measure(request, [&] { return run.is_interrupted() || run.is_held_up(); });
    run.check_interrupt();
    if (!outcome) throw TuningHeldUp{run.runners().waits().latest().holder};
    if (outcome->stage.empty() || attempt == 2) return *outcome;
  }
}

std::optional<double> profile_default_model(TuningRun& run) {
  run.observer().on_progress("timing the default model", 0, 0);
  const worker::Effort effort{run.settings().target.threads, 3, 50, 0.5};
  const auto times = time_or_warn(run, model_request({run.default_files()}, run.inputs(), effort));
  if (!times) return std::nullopt;
  double total = 0;
  for (const auto& task : run.tasks()) {
    const double seconds = median(times->at(task->number()));
    task->set_default_seconds(seconds);
    total += seconds;
  }
  return total;
}

std::vector<bool> pick_helpful(const Thresholds& thresholds, const Series& by_default,
                               const Series& tuned) {
  // Each winner has already proved itself alone, so noise is not held against it.
  std::vector<bool> kept;
  for (size_t i = 0; i < thresholds.size(); ++i) {
    const PairedRatio ratio = paired_ratio(tuned[i], by_default[i]);
    kept.push_back(thresholds[i] && ratio.median - ratio.error < thresholds[i]);
  }
  // Kernels that gain can still cost the others more, by what they leave in the caches.
  const PairedRatio whole = model_ratio(thresholds, kept, by_default, tuned);
  if (whole.median - (2 * whole.error) > 1) kept.assign(kept.size(), false);
  return kept;
}

std::optional<ModelComparison> keep_what_helps(TuningRun& run, Judged judged, double deadline) {
  // Copies, since another tuner may add winners that this comparison does not cover.
  std::vector<Schedule> winners;
  Thresholds thresholds;
  for (const auto& task : run.tasks()) {
    winners.push_back(task->best_schedule());
    const Record* earlier = task->last_kept();
    const bool is_new = earlier == nullptr || earlier->schedule != winners.back();
    std::optional<double>& threshold = thresholds.emplace_back();
    if (task->winner() == nullptr || (!is_new && judged == Judged::New)) continue;
    threshold = is_new && earlier != nullptr ? std::min(earlier->relative, 1.) : 1;
  }
  if (std::count(thresholds.begin(), thresholds.end(), std::nullopt) == std::ssize(thresholds))
    return std::nullopt;

  run.observer().on_progress("comparing the whole model", 0, 0);
  const auto model = std::make_shared<const Artifact>(run.compile_tuned());
  const worker::Effort effort{run.settings().target.threads, kFewestComparisonRuns / 4, 1000,
                              std::max(0., deadline - now())};
  const auto times =
      time_or_warn(run, model_request({run.default_files(), model}, run.inputs(), effort));
  if (!times) return std::nullopt;
  const Series by_default(times->begin(), times->begin() + std::ssize(winners));
  const Series tuned(times->begin() + std::ssize(winners), times->end());

  const std::vector<bool> kept = pick_helpful(thresholds, by_default, tuned);
  ModelComparison comparison;
  double regained = 0;
  for (const auto& task : run.tasks()) {
    const size_t i = task->number();
    task->set_default_seconds(median(by_default[i]));
    if (!thresholds[i]) continue;
    Record record =
        task->record(kept[i] ? Record::Event::Kept : Record::Event::Rejected, winners[i]);
    record.seconds = median(tuned[i]) / task->status().count;
    record.relative = paired_ratio(tuned[i], by_default[i]).median;
    run.save(*task, record);
    // A rejection may go back to an earlier winner.
    if (!kept[i] && task->last_kept() != nullptr) {
      regained += median(by_default[i]) * (1 - task->last_kept()->relative);
    }
    ++(task->winner() != nullptr ? comparison.kept : comparison.rejected);
  }
  comparison.default_seconds = median(totals(kept, by_default, by_default));
  comparison.tuned_seconds = comparison.default_seconds;
  if (comparison.kept > 0) {
    comparison.tuned_seconds *= model_ratio(thresholds, kept, by_default, tuned).median;
    comparison.tuned_seconds -= regained;
  }
  return comparison;
}

}  // namespace ingot
