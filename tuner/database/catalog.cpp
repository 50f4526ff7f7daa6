#include "tuner/database/catalog.h"

#include <algorithm>
#include <cmath>

#include "codegen/lower_task.h"
#include "support/error.h"
#include "support/hash.h"

namespace ingot {
namespace {

constexpr size_t kFastestKept = 8;

/// How far a recorded key of the same task is from the wanted one. Below 1, it can be used.
std::pair<double, std::string> distance(const RecordKey& recorded, const RecordKey& wanted) {
  if (recorded.target != wanted.target) {
    return {3, fmt::format("tuned for another target ({})", recorded.target)};
  }
  // What wins among the safe algorithms is valid among all of them.
  const bool has_fewer_algorithms = recorded.limits != wanted.limits;
  if (has_fewer_algorithms && with_all_algorithms(recorded.limits) != wanted.limits) {
    return {2, fmt::format("tuned with other limits ({})",
                           recorded.limits.empty() ? "none" : recorded.limits)};
  }
  if (recorded.template_name != wanted.template_name ||
      recorded.template_version != wanted.template_version) {
    return {1, "stale, since their template has changed; tune again"};
  }
  if (has_fewer_algorithms) return {0.9999, "tuned with only the safe algorithms"};
  if (recorded.threads == wanted.threads) return {0, ""};
  const auto [fewer, more] = std::minmax(recorded.threads, wanted.threads);
  return {1 - (static_cast<double>(fewer) / more),
          fmt::format("tuned for --threads {}", recorded.threads)};
}

}  // namespace

void TaskHistory::add(const Record& record) {
  if (!record.summary.empty()) summary = record.summary;
  if (record.event != Record::Event::Trial) {
    const auto is_earlier = [](const Record& a, const Record& b) { return a.time < b.time; };
    decisions_.insert(std::upper_bound(decisions_.begin(), decisions_.end(), record, is_earlier),
                      record);
    return;
  }
  ++trials;
  if (!record.stage.empty()) {
    ++failures[record.stage];
    return;
  }
  const auto is_same = [&](const Record& other) { return other.schedule == record.schedule; };
  if (std::any_of(fastest.begin(), fastest.end(), is_same)) return;
  const auto is_faster = [](const Record& a, const Record& b) { return a.relative < b.relative; };
  fastest.insert(std::upper_bound(fastest.begin(), fastest.end(), record, is_faster), record);
  if (fastest.size() > kFastestKept) fastest.pop_back();
}

int64_t TaskHistory::failure_count() const {
  int64_t total = 0;
  for (const auto& [stage, count] : failures) total += count;
  return total;
}

TaskHistory::Standing TaskHistory::standing() const {
  const Record* verdict = nullptr;
  const Record* current = nullptr;
  const Record* kept = nullptr;
  for (const Record& record : decisions_) {
    const auto concerns = [&](const Record* other) {
      return other != nullptr && other->schedule == record.schedule;
    };
    if (record.event == Record::Event::Winner) {
      if (current == nullptr || record.relative < current->relative) current = &record;
    } else if (record.event == Record::Event::Kept) {
      if (!concerns(current)) continue;
      kept = current;
      verdict = &record;
    } else {
      if (concerns(kept)) kept = verdict = nullptr;
      if (concerns(current)) current = kept;
    }
  }
  return {current, verdict};
}

Catalog read_catalog(const std::string& path, const Warn& warn) {
  Catalog catalog;
  Database(path, Database::Access::Read, warn).read_new([&](const Record& record) {
    catalog[record.key].add(record);
  });
  return catalog;
}

RecordKey key_for(const TaskGroup& task, const Target& target, const AlgorithmLimits& limits) {
  Chooser defaults;
  const Kernel kernel = lower_task(*task.task, target, limits, defaults);
  return {task.key,
          tuning_name(target),
          target.threads,
          limits_text(limits),
          kernel.template_name,
          kernel.template_version};
}

Lookup look_up(const Catalog& catalog, const RecordKey& key) {
  Lookup nearest{nullptr, "not tuned"};
  double least = HUGE_VAL;
  for (auto entry = catalog.lower_bound({key.task});
       entry != catalog.end() && entry->first.task == key.task; ++entry) {
    auto [gap, remark] = distance(entry->first, key);
    if (gap >= least) continue;
    least = gap;
    nearest = {gap < 1 ? &entry->second : nullptr, std::move(remark)};
  }
  return nearest;
}

RecordKey arrangement_key(const std::vector<Program>& programs, const Target& target,
                          const AlgorithmLimits& limits) {
  std::string tasks;
  for (const TaskGroup& group : group_tasks(programs))
    tasks += fmt::format("{} of {}\n", group.count, group.key);
  return {fingerprint(tasks),  tuning_name(target), target.threads,
          limits_text(limits), "arrangement",       1};
}

std::vector<Program> build_as_recorded(const Catalog& catalog, const ProgramBuilder& build,
                                       const Target& target, const AlgorithmLimits& limits) {
  Chooser defaults;
  std::vector<Program> programs = build(defaults);
  if (catalog.empty()) return programs;
  const TaskHistory* history = look_up(catalog, arrangement_key(programs, target, limits)).history;
  if (history == nullptr || history->best() == nullptr) return programs;
  Chooser recorded = Chooser::replaying(history->best()->schedule);
  return build(recorded);
}

ChosenSchedules choose_schedules(const Catalog& catalog, const std::vector<TaskGroup>& tasks,
                                 const Target& target, const AlgorithmLimits& limits) {
  ChosenSchedules chosen;
  size_t found = 0;
  std::map<std::string, int> remarks;
  for (const TaskGroup& task : tasks) {
    const Lookup lookup = look_up(catalog, key_for(task, target, limits));
    if (lookup.history == nullptr) {
      ++remarks["with default schedules: " + lookup.remark];
      continue;
    }
    ++found;
    if (!lookup.remark.empty()) ++remarks["found, though " + lookup.remark];
    if (const Record* best = lookup.history->best()) chosen.schedules[task.key] = best->schedule;
  }
  chosen.report =
      fmt::format("Found {} of {} tasks in the database; for {}, a schedule beats the default",
                  found, tasks.size(), chosen.schedules.size());
  for (const auto& [remark, count] : remarks)
    chosen.report += fmt::format("\n  {} {}", count, remark);
  return chosen;
}

}  // namespace ingot
