#include "tuner/arrangement.h"

#include <algorithm>

#include "support/error.h"
#include "tuner/whole_model.h"

namespace ingot {
namespace {

constexpr double kShareOfTime = 0.2;
constexpr int kFewestRounds = 4;

/// A whole model, ready to be timed.
struct Entrant {
  std::shared_ptr<const Artifact> files;
  std::vector<Port> inputs;
  size_t kernels = 0;
};

Entrant make_entrant(TuningRun& run, std::vector<Program> programs) {
  const Target& target = run.settings().target;
  GenerateOptions options;
  options.limits = run.settings().limits;
  options.on_progress = [&](size_t /*done*/, size_t /*total*/) { run.check_interrupt(); };
  Entrant entrant;
  run.with_cores([&] {
    const CompiledModel model =
        generate(make_stand_in(std::move(programs)).programs, target, options);
    const CompiledLevel& level = model.levels.front();
    entrant = {std::make_shared<const Artifact>(model), level.plans.front().inputs,
               level.kernels.size()};
  });
  return entrant;
}

/// The model's time in each round.
std::vector<double> totals(std::span<const std::vector<double>> kernels) {
  std::vector<double> sums(kernels.front().size());
  for (const std::vector<double>& times : kernels)
    std::ranges::transform(sums, times, sums.begin(), std::plus());
  return sums;
}

/// On the slow side, to build one entrant and time it.
double guess_seconds(const std::vector<Program>& programs) {
  double seconds = 0;
  for (const TaskGroup& group : group_tasks(programs)) {
    const auto flop = static_cast<double>(group.count * count_flop(*group.task));
    seconds += 0.04 + (4 * kFewestRounds * flop / 5e10);
  }
  return seconds;
}

/// Keeps each flipped answer that wins, and tries the next on top of it.
class ArrangementSearch {
 public:
  ArrangementSearch(TuningRun& run, const ProgramBuilder& build, const RecordKey& key,
                    TaskHistory& history)
      : run_(run), settings_(run.settings()), build_(build), key_(key), history_(history) {}

  void run(const Chooser& defaults, double seconds_each) {
    const double timing = std::clamp(0.01 * settings_.seconds, 0.2, 3.);
    const double end = settings_.start + (kShareOfTime * settings_.seconds);
    std::optional<Entrant> incumbent;
    for (const Choice& choice : defaults.choices()) {
      if (has_tried(choice) || now() + timing + (incumbent ? 1 : 2) * seconds_each > end) continue;
      run_.observer().on_progress("trying another " + choice.name, 0, 0);
      Schedule schedule = history_.best() != nullptr ? history_.best()->schedule : Schedule();
      if (!incumbent) incumbent = entrant_for(schedule);
      schedule[choice.name] = 1 - choice.preferred;
      const Stopwatch trial;
      Entrant challenger = entrant_for(schedule);
      const auto times =
          time_models(run_, model_request({incumbent->files, challenger.files}, incumbent->inputs,
                                          {settings_.target.threads, kFewestRounds, 1000, timing}));
      if (!times.stage.empty()) return;
      const std::span kernels(times.times);
      if (judge(choice, schedule, totals(kernels.subspan(incumbent->kernels)),
                totals(kernels.first(incumbent->kernels)))) {
        incumbent = std::move(challenger);
      }
      seconds_each = std::max(trial.seconds() - timing, 0.);
    }
  }

 private:
  bool has_tried(const Choice& choice) const {
    return std::ranges::any_of(history_.fastest, [&](const Record& trial) {
      return trial.schedule.contains(choice.name);
    });
  }

  Entrant entrant_for(const Schedule& schedule) {
    Chooser arranger = Chooser::replaying(schedule);
    return make_entrant(run_, build_(arranger));
  }

  bool judge(const Choice& choice, const Schedule& schedule, const std::vector<double>& times,
             const std::vector<double>& incumbent_times) {
    const PairedRatio ratio = paired_ratio(times, incumbent_times);
    const bool wins = ratio.median + (2 * ratio.error) < kWinningRatio;
    Record record{Record::Event::Trial, key_, "the model's arrangement", schedule};
    record.seconds = median(times);
    record.relative = ratio.median * (history_.best() != nullptr ? history_.best()->relative : 1);
    for (const auto event : {Record::Event::Trial, Record::Event::Winner, Record::Event::Kept}) {
      if (event != Record::Event::Trial && !wins) break;
      record.event = event;
      record.time = seconds_since_1970();
      run_.database().append(record);
      history_.add(record);
    }
    run_.observer().on_note(fmt::format("With {}={} the whole model takes {:+.1f}%: {}",
                                        choice.name, schedule.at(choice.name),
                                        100 * (ratio.median - 1), wins ? "kept" : "not kept"));
    return wins;
  }

  TuningRun& run_;
  const TuningSettings& settings_;
  const ProgramBuilder& build_;
  const RecordKey& key_;
  TaskHistory& history_;
};

}  // namespace

Arrangement tune_arrangement(TuningRun& run, const ProgramBuilder& build) {
  const TuningSettings& settings = run.settings();
  Chooser defaults;
  std::vector<Program> programs = build(defaults);
  if (defaults.choices().empty()) return {std::move(programs)};

  // The run reads the database again for its tasks, and warns then.
  Catalog catalog = read_catalog(settings.database, [](const std::string& /*warning*/) {});
  const RecordKey key = arrangement_key(programs, settings.target, settings.limits);
  // Chosen tasks and a count of trials are about the tasks as they are.
  if (settings.tasks.empty() && std::isfinite(settings.seconds)) {
    TaskHistory history = catalog.contains(key) ? catalog.at(key) : TaskHistory();
    ArrangementSearch(run, build, key, history).run(defaults, guess_seconds(programs));
    if (history.trials > 0) catalog[key] = history;
  }
  const TaskHistory* history = look_up(catalog, key).history;
  if (history == nullptr || history->best() == nullptr) return {std::move(programs)};
  Chooser winner = Chooser::replaying(history->best()->schedule);
  return {build(winner), history->best()->relative};
}

}  // namespace ingot
