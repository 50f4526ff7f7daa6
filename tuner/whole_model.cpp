#include "tuner/whole_model.h"

#include <algorithm>

#include "support/error.h"

namespace ingot {
namespace {

using Series = std::vector<std::vector<double>>;

std::optional<Series> time_models(Workshop& workshop, const Request& request) {
  // A second attempt, since the first may only have met a hiccup of the machine.
  std::optional<worker::Outcome> outcome;
  for (int attempt = 0; attempt < 2; ++attempt) {
    outcome = workshop.runners().measure(request, [&] { return workshop.is_interrupted(); });
    workshop.check_interrupt();
    if (outcome.value().stage.empty()) return outcome->times;
  }
  workshop.observer().on_note(fmt::format(
      "warning: the whole model cannot be timed on random inputs, so kernels are judged alone: {}",
      outcome->error));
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
PairedRatio model_ratio(const std::vector<bool>& contested, const std::vector<bool>& kept,
                        const Series& by_default, const Series& tuned) {
  std::vector<bool> as_measured;
  for (size_t i = 0; i < kept.size(); ++i) as_measured.push_back(kept[i] || !contested[i]);
  return paired_ratio(totals(as_measured, tuned, by_default), totals(kept, by_default, by_default));
}

}  // namespace

std::optional<double> profile_default_model(Workshop& workshop) {
  workshop.observer().on_progress("timing the default model", 0, 0);
  const worker::Effort effort{workshop.settings().target.threads, 3, 50, 0.5};
  const auto times = time_models(workshop, model_request({workshop.default_model()}, effort));
  if (!times) return std::nullopt;
  double total = 0;
  for (const auto& task : workshop.tasks()) {
    const double seconds = median(times->at(task->number()));
    task->set_default_seconds(seconds);
    total += seconds;
  }
  return total;
}

std::vector<bool> pick_helpful(const std::vector<bool>& contested, const Series& by_default,
                               const Series& tuned) {
  // Each winner has already proved itself alone, so noise is not held against it.
  std::vector<bool> kept;
  for (size_t i = 0; i < contested.size(); ++i) {
    const PairedRatio ratio = paired_ratio(tuned[i], by_default[i]);
    kept.push_back(contested[i] && ratio.median - ratio.error < 1);
  }
  // Kernels that gain can still cost the others more, by what they leave in the caches.
  const PairedRatio whole = model_ratio(contested, kept, by_default, tuned);
  if (whole.median - (2 * whole.error) > 1) kept.assign(kept.size(), false);
  return kept;
}

std::optional<ModelComparison> keep_what_helps(Workshop& workshop, double deadline) {
  // Copies, since another tuner may add winners that this comparison does not cover.
  std::vector<std::optional<Record>> winners;
  std::vector<bool> contested;
  for (const auto& task : workshop.tasks()) {
    contested.push_back(task->winner() != nullptr);
    winners.push_back(contested.back() ? std::optional(*task->winner()) : std::nullopt);
  }
  if (std::count(contested.begin(), contested.end(), true) == 0) return std::nullopt;

  workshop.observer().on_progress("comparing the whole model", 0, 0);
  const auto model = std::make_shared<const CompiledModel>(workshop.compile_best({}));
  const worker::Effort effort{workshop.settings().target.threads, kFewestComparisonRuns / 4, 1000,
                              std::max(0., deadline - now())};
  const auto times =
      time_models(workshop, model_request({workshop.default_model(), model}, effort));
  if (!times) return std::nullopt;
  const Series by_default(times->begin(), times->begin() + std::ssize(winners));
  const Series tuned(times->begin() + std::ssize(winners), times->end());

  const std::vector<bool> kept = pick_helpful(contested, by_default, tuned);
  ModelComparison comparison;
  for (const auto& task : workshop.tasks()) {
    const size_t i = task->number();
    task->set_default_seconds(median(by_default[i]));
    if (!winners[i]) continue;
    Record record =
        task->record(kept[i] ? Record::Event::Kept : Record::Event::Rejected, winners[i]->schedule);
    record.seconds = median(tuned[i]) / task->status().count;
    record.relative = paired_ratio(tuned[i], by_default[i]).median;
    workshop.save(*task, record);
    ++(kept[i] ? comparison.kept : comparison.rejected);
  }
  comparison.default_seconds = median(totals(kept, by_default, by_default));
  comparison.tuned_seconds = comparison.default_seconds;
  if (comparison.kept > 0) {
    comparison.tuned_seconds *= model_ratio(contested, kept, by_default, tuned).median;
  }
  return comparison;
}

}  // namespace ingot
