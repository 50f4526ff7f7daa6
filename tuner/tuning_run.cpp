#include "tuner/tuning_run.h"

#include <unistd.h>

#include <algorithm>

#include "support/error.h"
#include "support/parallel.h"
#include "tuner/measure/self_check.h"
#include "tuner/worker/machine.h"

namespace ingot {
namespace {

int64_t footprint_of(const CompiledModel& model) {
  const CompiledLevel& level = model.levels.front();
  int64_t bytes = level.plans.front().arena_bytes;
  if (level.preparation) return bytes + level.preparation->plan.arena_bytes;
  for (const Parameter& parameter : model.parameters) bytes += parameter.bytes();
  return bytes;
}

}  // namespace

TuningRun::TuningRun(const TuningSettings& settings, TuningObserver& observer)
    : settings_(settings),
      observer_(observer),
      database_(settings.database, Database::Access::Append,
                [this](const std::string& text) { observer_.on_note(text); }),
      runners_(
          settings.runners, settings.target, settings.is_native,
          [this](const std::string& text) { observer_.on_note(text); },
          [this] { return is_interrupted(); }),
      cache_(settings.target) {
  observer_.on_progress("checking the workers", 0, 0);
  runners_.require_success(self_check_request(settings.target), "the self-check",
                           [this] { return is_interrupted(); });
}

void TuningRun::take_programs(std::vector<Program> programs) {
  programs_ = std::move(programs);
  stand_in_ = make_stand_in(programs_);
  const std::vector<TaskGroup> groups = group_tasks(programs_);
  if (!settings_.tasks.empty() && *settings_.tasks.rbegin() >= groups.size()) {
    refuse("there is no task {}: the model has {}, which `ingot inspect` lists",
           *settings_.tasks.rbegin(), groups.size());
  }
  tasks_.resize(groups.size());
  with_cores([&] {
    parallel_for_each(groups.size(), [&](size_t i) {
      tasks_[i] = std::make_unique<TunedTask>(i, groups[i], settings_);
    });
  });
  for (const auto& task : tasks_) tasks_by_key_[task->key()] = task.get();
  catch_up();
}

bool TuningRun::is_interrupted() const {
  return settings_.interrupt != nullptr && *settings_.interrupt;
}

void TuningRun::check_interrupt() const {
  if (is_interrupted()) throw TuningInterrupted();
}

double TuningRun::deadline() const {
  return settings_.start + settings_.seconds - (settings_.compiles_after ? result_seconds() : 0);
}

// A wait is first reported after a second, so the brief turns of a working tuner never count.
bool TuningRun::is_held_up() {
  return now() >= deadline() && runners_.waits().latest().seconds > 0;
}

void TuningRun::with_cores(const std::function<void()>& work) {
  CoreWaits& waits = runners_.waits();
  const worker::CoreClaim claim;
  const auto pause = [this](double /*seconds*/) {
    usleep(5000);
    return !is_interrupted() && !is_held_up();
  };
  const bool is_taken = claim.take(
      worker::CoreClaim::Use::Build, [&](const worker::Waiting& wait) { waits.report(wait); },
      pause);
  check_interrupt();
  if (!is_taken && !is_compiling_result_) throw TuningHeldUp{waits.latest().holder};
  waits.report({});
  work();
}

CompiledModel TuningRun::compile_result(GenerateOptions options) {
  is_compiling_result_ = true;
  return compile_best(programs_, std::move(options));
}

CompiledModel TuningRun::compile(const std::vector<Program>& programs, GenerateOptions options) {
  options.limits = settings_.limits;
  options.compile = [this](const Kernel& kernel, const std::string& symbol,
                           const Schedule& schedule) {
    check_interrupt();
    return cache_.compile(kernel, symbol, schedule);
  };
  CompiledModel model;
  with_cores([&] { model = generate(programs, settings_.target, options); });
  return model;
}

void TuningRun::compile_default() {
  Stopwatch since_last_kernel;
  GenerateOptions options;
  options.on_progress = [&](size_t done, size_t total) {
    observer_.on_progress("compiling the default schedules", done, total);
    since_last_kernel = {};
  };
  const Stopwatch whole;
  const CompiledModel model = compile(stand_in_.programs, options);
  with_cores([&] { default_files_ = std::make_shared<const Artifact>(model); });
  default_level_ = model.levels.front();
  // Lowering is not cached, and takes a small part of the rest.
  assembly_seconds_ = since_last_kernel.seconds() + (0.05 * whole.seconds());
  model_bytes_ = footprint_of(model);

  // Earlier runs' winners are built now, while the time that this takes can still be made up.
  with_cores([&] {
    parallel_for_each(tasks_.size(), [&](size_t i) {
      const KernelInfo& kernel = default_level_.kernels.at(i);
      INGOT_CHECK(kernel.task_key == tasks_[i]->key().task);
      check_interrupt();
      const Record* winner = tasks_[i]->winner();
      if (winner == nullptr) return;
      cache_.compile(tasks_[i]->lower(winner->schedule), kernel.symbol, winner->schedule);
    });
  });
}

CompiledModel TuningRun::compile_best(const std::vector<Program>& programs,
                                      GenerateOptions options) {
  std::map<std::string, Schedule> winners;
  // An empty schedule takes the defaults, which follow the packing of shared weights.
  for (const auto& task : tasks_) {
    winners[task->key().task] = task->winner() != nullptr ? task->best_schedule() : Schedule();
  }
  options.schedule_for = [&](const Task& task) { return winners.at(key_of(task)); };
  return compile(programs, std::move(options));
}

Contestant TuningRun::build(const TunedTask& task, const Schedule& schedule) {
  const std::string& symbol = default_level_.kernels[task.number()].symbol;
  const Kernel kernel = task.lower(schedule);
  return make_contestant(task.task(), kernel, symbol, cache_.compile(kernel, symbol, schedule));
}

Request TuningRun::contest(const TunedTask& task, const Contestant& baseline,
                           const Contestant& candidate, worker::Effort effort) const {
  int64_t own_bytes = 0;
  for (const worker::Buffer& input : baseline.kernel.inputs) {
    own_bytes += input.is_constant ? input.bytes : 0;
  }
  effort.threads = settings_.target.threads;
  const int64_t other_bytes =
      tasks_.size() > 1 ? std::max<int64_t>(model_bytes_ - own_bytes, 0) : 0;
  return kernel_request(task.task(), baseline, candidate, other_bytes, effort);
}

void TuningRun::forget_losers(const TunedTask& task) {
  cache_.keep_only(default_level_.kernels[task.number()].symbol,
                   {task.default_schedule(), task.best_schedule()});
}

void TuningRun::catch_up() {
  database_.read_new([this](const Record& record) { learn(record); });
}

void TuningRun::learn(const Record& record) {
  if (tasks_.empty() || record.key.target != tasks_.front()->key().target) return;
  if (record.event == Record::Event::Trial) {
    cost_model_.add({record.schedule, record.features},
                    record.stage.empty() ? std::optional(record.relative) : std::nullopt);
  }
  if (const auto own = tasks_by_key_.find(record.key); own != tasks_by_key_.end()) {
    own->second->observe(record);
  } else if (record.event == Record::Event::Winner) {
    foreign_winners_[record.key] = record.schedule;
  }
}

void TuningRun::save(const TunedTask& task, const Record& record) {
  database_.append(record);
  catch_up();
  observer_.on_record(task.number(), record);
}

std::vector<Schedule> TuningRun::hints_for(const TunedTask& task) const {
  const std::string& family = task.key().template_name;
  std::vector<Schedule> hints;
  for (const auto& other : tasks_) {
    if (other.get() == &task || other->key().template_name != family) continue;
    if (other->winner() != nullptr) hints.push_back(other->winning_changes());
  }
  for (const auto& [key, schedule] : foreign_winners_) {
    // The same task's winner, at another thread count, is a far better bet than the rest.
    const size_t copies = key.task == task.key().task ? 1 + (foreign_winners_.size() / 2) : 1;
    if (key.template_name == family) hints.insert(hints.end(), copies, schedule);
  }
  return hints;
}

}  // namespace ingot
