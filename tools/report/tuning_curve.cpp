#include "tools/report/tuning_curve.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "support/timing.h"
#include "tools/session.h"

namespace ingot {
namespace {

using Records = std::vector<Record>;

// A compiled model does not note the limits and template version that it was made with. So of
// several settings, this takes the nearest thread count, then the newest template, then the most
// trials.
const Records* records_for(const std::map<RecordKey, Records>& by_key,
                           const engine::KernelInfo& kernel, const engine::Manifest& manifest) {
  const std::string template_name = kernel.schedule.substr(0, kernel.schedule.find(' '));
  const auto merit = [&](const Records& records) {
    const RecordKey& key = records.front().key;
    return std::tuple(-std::abs(key.threads - manifest.threads), key.template_version,
                      records.size());
  };
  const std::string target = tuning_name(compiled_target(manifest));
  const Records* best = nullptr;
  for (const auto& [key, records] : by_key) {
    if (key.task == kernel.task_key && key.target == target && key.template_name == template_name &&
        (best == nullptr || merit(*best) < merit(records))) {
      best = &records;
    }
  }
  return best;
}

bool is_timed(const Record& record) { return record.stage.empty() && record.relative > 0; }

/// One call's, or 0 if no trial came so far.
double default_seconds(const Records& records) {
  std::vector<double> times;
  for (const Record& record : records) {
    if (record.event == Record::Event::Trial && is_timed(record)) {
      times.push_back(record.seconds / record.relative);
    }
  }
  return times.empty() ? 0 : median(times);
}

}  // namespace

TuningCurve read_tuning_curve(const std::string& database, const engine::Manifest& manifest,
                              const Profile& profile, Reporter& reporter) {
  std::map<RecordKey, Records> by_key;
  Database(database, Database::Access::Read, [&](const std::string& text) {
    reporter.note(text);
  }).read_new([&](const Record& record) {
    by_key[record.key].emplace_back(record).features = std::vector<float>();
  });

  std::map<size_t, int64_t> calls;
  for (const StepCost& cost : profile.steps) calls[cost.step->kernel] += cost.calls;
  std::vector<std::pair<const Record*, size_t>> events;
  std::map<size_t, double> untuned_seconds;
  for (const auto& [kernel, count] : calls) {
    const Records* records = records_for(by_key, manifest.kernels[kernel], manifest);
    if (records == nullptr) continue;
    untuned_seconds[kernel] = static_cast<double>(count) * default_seconds(*records);
    for (const Record& record : *records) events.emplace_back(&record, kernel);
  }
  if (events.empty()) {
    reporter.note(fmt::format("{} has no trials of this model's kernels for the target {}",
                              database, manifest.target));
    return {};
  }
  std::ranges::stable_sort(events, {}, [](const auto& event) { return event.first->time; });

  TuningCurve curve;
  const auto add_point = [&] {
    double seconds = 0;
    for (const auto& [kernel, untuned] : untuned_seconds) {
      const Record* best = curve.histories[kernel].best();
      seconds += untuned * (best != nullptr ? best->relative : 1);
    }
    if (curve.points.empty() || seconds != curve.points.back().seconds) {
      curve.points.push_back({curve.trials.size(), seconds});
    }
  };
  add_point();
  for (const auto& [record, kernel] : events) {
    curve.histories[kernel].add(*record);
    if (record->event == Record::Event::Trial) {
      curve.trials.push_back(
          {kernel, is_timed(*record) ? std::optional(record->relative) : std::nullopt});
    } else {
      add_point();
    }
  }
  return curve;
}

}  // namespace ingot
