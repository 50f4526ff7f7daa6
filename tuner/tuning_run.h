#pragma once

#include <memory>

#include "codegen/generate.h"
#include "tuner/kernel_cache.h"
#include "tuner/measure/runner_pool.h"
#include "tuner/stand_in.h"
#include "tuner/tuned_task.h"

namespace ingot {

/// Thrown out of any step when the user interrupts the run.
struct TuningInterrupted {};

/// Thrown out of any step whose time runs out while it waits for a machine's cores.
struct TuningHeldUp {
  std::string holder;
};

/// What the steps of a tuning run share: the tasks, the database, the workers and the built code.
/// All that a run learns passes through the database, so resuming and sharing need nothing more.
class TuningRun {
 public:
  /// Opens the database, and makes sure that each worker can run a kernel. Throws UserError.
  TuningRun(const TuningSettings& settings, TuningObserver& observer);
  /// Says what to tune. Call it once, before asking for tasks.
  void take_programs(std::vector<Program> programs);

  const TuningSettings& settings() const { return settings_; }
  TuningObserver& observer() const { return observer_; }
  Database& database() { return database_; }
  RunnerPool& runners() { return runners_; }
  CostModel& cost_model() { return cost_model_; }
  const std::vector<std::unique_ptr<TunedTask>>& tasks() const { return tasks_; }

  bool is_interrupted() const;
  /// Throws TuningInterrupted if so.
  void check_interrupt() const;
  /// When all but the compilation of the result should be done.
  double deadline() const;
  /// Whether a step is waiting for the cores although the deadline has passed.
  bool is_held_up();
  /// Runs `work` when no measurement on this machine would be disturbed by it.
  void with_cores(const std::function<void()>& work);

  /// Compiles the model's stand-in with the default schedules. Call it once, before what follows.
  void compile_default();
  const std::shared_ptr<const Artifact>& default_files() const { return default_files_; }
  const std::vector<Port>& inputs() const { return default_level_.plans.front().inputs; }
  /// The stand-in with each task's best schedule.
  CompiledModel compile_tuned() { return compile_best(stand_in_.programs, {}); }
  /// The real model with those. Sets the options' limits and schedules. It is never held up: past
  /// the deadline it does without the cores, as `ingot compile` always does.
  CompiledModel compile_result(GenerateOptions options);
  /// About how long those two take when their kernels are cached.
  double assembly_seconds() const { return assembly_seconds_; }
  double result_seconds() const { return assembly_seconds_ * stand_in_.shrinkage; }

  /// Safe on many threads at once.
  Contestant build(const TunedTask& task, const Schedule& schedule);
  Request contest(const TunedTask& task, const Contestant& baseline, const Contestant& candidate,
                  worker::Effort effort) const;
  /// Frees the code of the task's other schedules than the default and the best.
  void forget_losers(const TunedTask& task);

  /// Learns what has been added to the database, by anyone.
  void catch_up();
  /// Makes sure that the file of the database's name holds this run's records.
  void secure_records() { database_.follow_replacement(); }
  void save(const TunedTask& task, const Record& record);
  /// Answers that won for other tasks of the same template.
  std::vector<Schedule> hints_for(const TunedTask& task) const;

 private:
  void learn(const Record& record);
  CompiledModel compile(const std::vector<Program>& programs, GenerateOptions options);
  CompiledModel compile_best(const std::vector<Program>& programs, GenerateOptions options);

  std::vector<Program> programs_;
  StandIn stand_in_;
  const TuningSettings& settings_;
  TuningObserver& observer_;
  Database database_;
  RunnerPool runners_;
  KernelCache cache_;
  CostModel cost_model_;
  std::vector<std::unique_ptr<TunedTask>> tasks_;
  std::map<RecordKey, TunedTask*> tasks_by_key_;
  /// Winners under keys that are not this run's: other models', or other thread counts'.
  std::map<RecordKey, Schedule> foreign_winners_;

  CompiledLevel default_level_;
  std::shared_ptr<const Artifact> default_files_;
  double assembly_seconds_ = 0;
  bool is_compiling_result_ = false;
  /// The memory that a run of the model goes through.
  int64_t model_bytes_ = 0;
};

}  // namespace ingot
