#include "cli/commands/inspect_tuning.h"

#include <fmt/core.h>

#include "cli/terminal.h"
#include "codegen/lower_task.h"
#include "compiler/stages.h"

namespace ingot::cli {
namespace {

std::string best_text(const TaskHistory& history) {
  const Record* best = history.best();
  return best != nullptr ? fmt::format("{:.3f}", best->relative) : "default";
}

Lookup look_up(const TaskGroup& group, const Catalog& catalog, const CompileOptions& options) {
  return ingot::look_up(catalog, key_for(group, target_of(options), limits_of(options)));
}

void print_choices(const Chooser& chooser) {
  Table table({"Choice", ">In use", "Options"});
  for (const Choice& choice : chooser.choices()) {
    std::vector<std::string> options;
    for (const int64_t option : choice.options) options.push_back(std::to_string(option));
    table.add({choice.name, std::to_string(chooser.answers().at(choice.name)), list_text(options)});
  }
  print(table.text());
}

}  // namespace

void print_database(const Catalog& catalog) {
  // The keys of one setting differ only in their task.
  std::map<std::string, std::vector<const Catalog::value_type*>> by_setting;
  for (const auto& entry : catalog) {
    const RecordKey& key = entry.first;
    by_setting[fmt::format("{}, {}{}{}", key.target, count_text(key.threads, "thread"),
                           key.limits.empty() ? "" : ", ", key.limits)]
        .push_back(&entry);
  }
  int64_t trials = 0;
  std::map<std::string, int64_t> failures;
  for (const auto& [setting, entries] : by_setting) {
    Table table({"Key", "Template", ">Trials", ">Failed", ">Best/default", "Computes"});
    for (const auto* entry : entries) {
      const auto& [key, history] = *entry;
      table.add({key.task.substr(0, 8),
                 fmt::format("{} {}", key.template_name, key.template_version),
                 std::to_string(history.trials), std::to_string(history.failure_count()),
                 best_text(history), history.summary});
      trials += history.trials;
      for (const auto& [stage, count] : history.failures) failures[stage] += count;
    }
    print(fmt::format("{}\n{}\n", setting, table.text()));
  }
  print(fmt::format("{} of {}", count_text(trials, "trial"), count_text(catalog.size(), "task")));
  for (const auto& [stage, count] : failures)
    print(fmt::format("{} failed at the stage '{}'", count, stage));
}

std::string tuning_text(const TaskGroup& group, const Catalog& catalog,
                        const CompileOptions& options) {
  const Lookup lookup = look_up(group, catalog, options);
  if (lookup.history == nullptr) return lookup.remark;
  return fmt::format("{} after {}{}{}", best_text(*lookup.history),
                     count_text(lookup.history->trials, "trial"), lookup.remark.empty() ? "" : ", ",
                     lookup.remark);
}

void print_task(const TaskGroup& group, const Catalog& catalog, const CompileOptions& options) {
  print(fmt::format("Key {}\nNodes: {}\n\n{}", group.key, list_text(origins_of(*group.task)),
                    to_string(*group.task)));
  const TaskHistory* history = look_up(group, catalog, options).history;
  const Record* best = history != nullptr ? history->best() : nullptr;
  if (history != nullptr) {
    Table table({">Time", ">Of default", "Fastest trials"});
    for (const Record& trial : history->fastest) {
      table.add({duration_text(trial.seconds), fmt::format("{:.3f}", trial.relative),
                 to_string(trial.schedule)});
    }
    print(table.text() + "\n");
  }
  Chooser chooser = best != nullptr ? Chooser::replaying(best->schedule) : Chooser();
  const Kernel kernel = lower_task(*group.task, target_of(options), limits_of(options), chooser);
  print(fmt::format("Template {}, with {} schedule", kernel.template_name,
                    best != nullptr ? "its tuned" : "the default"));
  if (const Miss* miss = miss_of(*group.task)) {
    print(fmt::format("It gets the generic kernel, because {}", miss->reason));
  }
  print_choices(chooser);
  print("\n" + to_string(kernel));
}

}  // namespace ingot::cli
