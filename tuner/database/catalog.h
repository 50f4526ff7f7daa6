#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "codegen/target/target.h"
#include "graph/tasks/program.h"
#include "tuner/database/database.h"

namespace ingot {

/// What a database says under one key. Records may come in any order.
class TaskHistory {
 public:
  void add(const Record& record);

  /// The winner to use, or null for the default schedule. A rejection goes back to the last winner
  /// that was kept, since those in between never faced the whole model.
  const Record* best() const { return standing().current; }
  /// The latest verdict of the whole model that still holds, on that winner or an earlier one.
  const Record* last_kept() const { return standing().verdict; }

  int64_t failure_count() const;

  std::string summary;
  int64_t trials = 0;
  /// By stage.
  std::map<std::string, int64_t> failures;
  /// The few trials of least relative time, fastest first.
  std::vector<Record> fastest;

 private:
  struct Standing {
    const Record* current = nullptr;
    const Record* verdict = nullptr;
  };
  Standing standing() const;

  /// All but trials, by time.
  std::vector<Record> decisions_;
};

/// A database, summed up by key.
using Catalog = std::map<RecordKey, TaskHistory>;

Catalog read_catalog(const std::string& path, const Warn& warn);

/// The key under which `task` is tuned now.
RecordKey key_for(const TaskGroup& task, const Target& target, const AlgorithmLimits& limits);

struct Lookup {
  /// Null if nothing fits.
  const TaskHistory* history = nullptr;
  /// Why nothing fits, or how the fit is loose. Empty for an exact one.
  std::string remark;
};

/// The history of `key`, or else the one that differs only by the nearest thread count.
Lookup look_up(const Catalog& catalog, const RecordKey& key);

/// Makes a model's programs, with `arranger` as build_program() takes it.
using ProgramBuilder = std::function<std::vector<Program>(Chooser& arranger)>;

/// The key under which a model's arrangement is tuned. `programs` have the default one.
RecordKey arrangement_key(const std::vector<Program>& programs, const Target& target,
                          const AlgorithmLimits& limits);

/// The programs, in the arrangement that has won for them.
std::vector<Program> build_as_recorded(const Catalog& catalog, const ProgramBuilder& build,
                                       const Target& target, const AlgorithmLimits& limits);

struct ChosenSchedules {
  /// By task key. A task that is not here gets its default.
  std::map<std::string, Schedule> schedules;
  /// How many tasks were found, and why not the others.
  std::string report;
};

ChosenSchedules choose_schedules(const Catalog& catalog, const std::vector<TaskGroup>& tasks,
                                 const Target& target, const AlgorithmLimits& limits);

}  // namespace ingot
