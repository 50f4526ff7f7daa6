#include "compiler/tuning.h"

#include <utility>

#include "codegen/backends.h"
#include "codegen/target/spelling.h"
#include "compiler/notes.h"
#include "compiler/stages.h"
#include "support/error.h"
#include "tuner/measure/runner.h"

namespace ingot {
namespace {

class ReportingObserver : public TuningObserver {
 public:
  explicit ReportingObserver(Reporter& reporter) : reporter_(reporter) {}

  void on_progress(const std::string& activity, size_t done, size_t total) override {
    reporter_.progress(activity, done, total);
  }
  void on_note(const std::string& text) override { reporter_.note(text); }
  void on_status(const TuningStatus& status) override {
    reporter_.progress("tuning", status.trials, 0);
  }

 private:
  Reporter& reporter_;
};

/// Of several levels, the one that the measuring machines would load: the others' times there say
/// little about the processors that they are for.
Target level_to_tune(const CompileOptions& options, const TuneOptions& tuning) {
  const std::vector<Target> levels = levels_of(options);
  if (levels.size() == 1 || tuning.runners.empty()) return target_of(options);
  Runner runner(tuning.runners.front());
  try {
    const worker::Machine* machine =
        runner.connect([&] { return tuning.interrupt != nullptr && *tuning.interrupt; });
    if (machine == nullptr) refuse("interrupted before the first trial");
    return best_level(levels, machine->features);
  } catch (const RunnerLost& loss) {
    refuse("the worker `{}` does not start: {}", runner.command(), loss.what());
  }
}

TuningSettings settings_of(const CompileOptions& options, const TuneOptions& tuning) {
  constexpr double kUsualSeconds = 600;
  if (options.database.empty()) refuse("tuning needs a database to write to");
  TuningSettings settings{level_to_tune(options, tuning), is_native(options), limits_of(options),
                          options.database};
  if (tuning.trials > 0) settings.trials = tuning.trials;
  if (tuning.seconds > 0 || tuning.trials <= 0) {
    settings.seconds = tuning.seconds > 0 ? tuning.seconds : kUsualSeconds;
  }
  // The tuner itself makes only the three files, of the level that it tunes.
  settings.compiles_after =
      !tuning.output.empty() && options.static_name.empty() && levels_of(options).size() == 1;
  settings.interrupt = tuning.interrupt;
  settings.runners = tuning.runners;
  settings.tasks = tuning.tasks;
  settings.is_guided = !tuning.random_search;
  // Two tuners on one database must not breed the same candidates.
  settings.seed = tuning.seed != 0 ? tuning.seed : std::random_device()();
  return settings;
}

}  // namespace

bool is_native(const CompileOptions& options) {
  const TargetSpelling spelling = read_target_spelling(options.target);
  return spelling.kind == "native" && spelling.options.empty();
}

TuningResult tune(const ModelSource& model, const CompileOptions& options,
                  const TuneOptions& tuning, Reporter& reporter, TuningObserver& observer) {
  const TuningSettings settings = settings_of(options, tuning);
  if (backend_for(settings.target).host() != nullptr && settings.runners.empty()) {
    probe_gpu("Tuning needs a GPU, here or behind --runner");
  }
  check_options(options);
  std::map<std::string, std::string> extra_files;
  const GenerateOptions compilation = generate_options_of(options, extra_files);
  // Better to learn now than after the run that the folder cannot be written.
  if (!tuning.output.empty()) require_writable(tuning.output);
  if (levels_of(options).size() > 1) {
    reporter.note(
        fmt::format("Tuning the level {}, which is the one that the measuring machine loads",
                    settings.target.cpu));
  }

  PreparedModel prepared = prepare_model(model, options, reporter);
  // Before the run, which a user who finds the error too large need not wait for.
  if (!prepared.report.empty()) reporter.note(std::exchange(prepared.report, {}));
  extra_files = prepared.files;
  TuningResult result =
      tune_model(program_builder(prepared.graphs, settings.target, settings.limits, reporter),
                 settings, observer, compilation);
  if (result.model) {
    write_artifact(*result.model, tuning.output, extra_files);
    note_slow_kernels(result.programs, reporter);
    note_growth(*result.model, model.path, reporter);
  } else if (!tuning.output.empty()) {
    compile_prepared(prepared, model.path, tuning.output, options, reporter);
  }
  return result;
}

TuneSummary tune(const ModelSource& model, const CompileOptions& options, const TuneOptions& tuning,
                 Reporter& reporter) {
  ReportingObserver observer(reporter);
  const TuningResult result = tune(model, options, tuning, reporter, observer);
  const TuningStatus& status = result.status;
  const ModelComparison times =
      result.comparison.value_or(ModelComparison{status.default_seconds(), status.seconds()});
  return {status.trials, status.failures, times.default_seconds, times.tuned_seconds};
}

}  // namespace ingot
