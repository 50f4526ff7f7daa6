#include "tuner/tuned_task.h"

#include <algorithm>

namespace ingot {
namespace {

constexpr size_t kMostChallengers = 2;

}  // namespace

TunedTask::TunedTask(size_t number, TaskGroup group, const TuningSettings& settings)
    : number_(number),
      group_(std::move(group)),
      settings_(settings),
      key_(key_for(group_, settings.target, settings.limits)),
      search_([this](Chooser& chooser) { return features_for(chooser); }, settings.seed + number) {
  if (!settings.tasks.empty() && !settings.tasks.contains(number)) {
    close("not chosen");
  } else if (default_schedule().empty()) {
    close("no choices");
  }
}

// The search asks for the default first.
std::optional<std::vector<float>> TunedTask::features_for(Chooser& chooser) {
  const Target& target = settings_.target;
  KernelStatistics statistics;
  try {
    statistics = statistics_of(settings_.lower(task(), target, settings_.limits, chooser), target);
  } catch (const std::exception&) {
    if (!default_statistics_) throw;
    // It will fail again as a trial, whose record keeps the reason.
    return std::vector<float>();
  }
  if (!default_statistics_) default_statistics_ = statistics;
  if (exceeded_limit(statistics, *default_statistics_, target)) {
    ++dropped_;
    return std::nullopt;
  }
  return features_of(task(), statistics, *default_statistics_, target);
}

Kernel TunedTask::lower(const Schedule& schedule) const {
  Chooser chooser = Chooser::replaying(schedule);
  return settings_.lower(task(), settings_.target, settings_.limits, chooser);
}

Record TunedTask::record(Record::Event event, const Schedule& schedule) const {
  return {event, key_, summarize(task()), schedule, seconds_since_1970()};
}

void TunedTask::observe(const Record& record) {
  const double before = best_relative();
  history_.add(record);
  if (record.event != Record::Event::Trial) {
    std::erase_if(challengers_, [&](const auto& entry) { return entry.second == record.schedule; });
    // What the whole model has rejected is no parent to prefer.
    if (record.event == Record::Event::Rejected)
      search_.observe(record.schedule, std::max(record.relative, best_relative()));
    if (best_relative() < before) {
      search_.observe(record.schedule, record.relative);
      trials_since_gain_ = 0;
      last_gain_ = 1 - (best_relative() / before);
    }
    return;
  }

  ++trials_since_gain_;
  mishaps_ = 0;
  if (!record.stage.empty()) {
    search_.observe(record.schedule, std::nullopt);
    std::erase_if(challengers_, [&](const auto& entry) { return entry.second == record.schedule; });
    return;
  }
  search_.observe(record.schedule, record.relative);
  if (default_seconds_ == 0) default_seconds_ = group_.count * record.seconds / record.relative;
  challengers_.emplace(record.relative, record.schedule);
  if (challengers_.size() > kMostChallengers) challengers_.erase(std::prev(challengers_.end()));
}

const Schedule& TunedTask::best_schedule() const {
  return winner() != nullptr ? winner()->schedule : default_schedule();
}

double TunedTask::best_relative() const { return winner() != nullptr ? winner()->relative : 1; }

std::optional<Schedule> TunedTask::take_challenger() {
  if (challengers_.empty() || challengers_.begin()->first >= kWinningRatio * best_relative()) {
    return std::nullopt;
  }
  return std::move(challengers_.extract(challengers_.begin()).mapped());
}

Schedule TunedTask::winning_changes() const {
  Schedule changes;
  std::set_difference(best_schedule().begin(), best_schedule().end(), default_schedule().begin(),
                      default_schedule().end(), std::inserter(changes, changes.end()));
  return changes;
}

TaskOutlook TunedTask::outlook() const {
  // Before any measurement, a guess of 10 GFLOP/s puts the tasks in a sensible order.
  const double guess = 1e-10 * static_cast<double>(count_flop(task()) + 1) * group_.count;
  return {(default_seconds_ > 0 ? default_seconds_ : guess) * best_relative(), history_.trials,
          trials_since_gain_, last_gain_, is_open()};
}

TaskStatus TunedTask::status() const {
  return {number_,         summarize(task()),        count_flop(task()),
          group_.count,    default_seconds_,         default_seconds_ * best_relative(),
          history_.trials, history_.failure_count(), closed_because_};
}

}  // namespace ingot
