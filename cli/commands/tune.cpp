#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "compiler/tuning.h"

namespace ingot::cli {
namespace {

std::atomic<bool> interrupted = false;

/// The first Ctrl-C ends the run in good order, and a second one ends the process.
void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

/// Such as "90s", "10m", "1h30m" or "45".
double parse_duration(const std::string& text) {
  const std::map<std::string, double> units = {
      {"", 1}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
  double seconds = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string number(rest.substr(0, rest.find_first_not_of("0123456789.")));
    rest.remove_prefix(number.size());
    const auto unit = units.find(std::string(rest.substr(0, rest.find_first_of("0123456789"))));
    char* end = nullptr;
    const double amount = std::strtod(number.c_str(), &end);
    if (number.empty() || *end != '\0' || unit == units.end()) {
      seconds = 0;
      break;
    }
    seconds += amount * unit->second;
    rest.remove_prefix(unit->first.size());
  }
  constexpr double kLongest = 1e9;
  if (seconds <= 0 || seconds > kLongest) {
    throw UsageError(fmt::format("--time takes a duration such as 90s, 10m or 1h, not '{}'", text));
  }
  return seconds;
}

TuneOptions read_tune_options(const Arguments& arguments) {
  TuneOptions tuning;
  if (const auto time = arguments.text("time")) tuning.seconds = parse_duration(*time);
  tuning.trials = arguments.integer("trials", 1, INT32_MAX).value_or(0);
  tuning.output = arguments.text("output").value_or("");
  tuning.runners = arguments.all("runner");
  tuning.tasks = read_task_numbers(arguments);
  tuning.random_search = arguments.has("random-search");
  tuning.seed = arguments.integer("seed", 1, INT64_MAX).value_or(0);
  tuning.interrupt = &interrupted;
  return tuning;
}

std::string clock_text(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

std::string change_text(double before, double after) {
  return fmt::format("{} ({} untuned, {:+.1f}%)", duration_text(after), duration_text(before),
                     before > 0 ? 100 * ((after / before) - 1) : 0);
}

std::string headline(const TuningStatus& status) {
  return fmt::format(
      "{} elapsed{}; {}, {} failed, {} dropped unbuilt; estimated latency {}",
      clock_text(status.elapsed),
      std::isfinite(status.remaining) ? ", " + clock_text(status.remaining) + " left" : "",
      count_text(status.trials, "trial"), status.failures, status.dropped,
      change_text(status.default_seconds(), status.seconds()));
}

/// The slowest tasks first, since a window may not hold them all.
std::string task_table(std::vector<TaskStatus> tasks) {
  std::stable_sort(tasks.begin(), tasks.end(), [](const TaskStatus& a, const TaskStatus& b) {
    return a.default_seconds > b.default_seconds;
  });
  Table table({">Task", ">FLOP", ">Count", ">GFLOP/s", ">Latency", ">Gain", ">Trials", ">Failed",
               "Computes"});
  for (const TaskStatus& task : tasks) {
    const auto if_measured = [&](const std::string& text) { return task.seconds > 0 ? text : "-"; };
    const double each = task.seconds / task.count;
    table.add(
        {std::to_string(task.number), amount_text(task.flop), std::to_string(task.count),
         if_measured(fmt::format("{:.1f}", 1e-9 * task.flop / each)),
         if_measured(duration_text(each)),
         if_measured(fmt::format("{:.0f}%", 100 * (1 - (task.seconds / task.default_seconds)))),
         std::to_string(task.trials), std::to_string(task.failures),
         task.summary + (task.state.empty() ? "" : " (" + task.state + ")")});
  }
  return table.text();
}

std::string record_text(size_t task, const Record& record) {
  const std::string result =
      record.stage.empty()
          ? fmt::format("{}, {:.3f} of the default's time", duration_text(record.seconds),
                        record.relative)
          : fmt::format("failed at the stage '{}': {}", record.stage, record.error);
  return fmt::format("task {} {}: {} [{}]", task, to_string(record.event), result,
                     to_string(record.schedule));
}

/// A live table on a terminal, and plain lines in a log.
class Display : public TuningObserver {
 public:
  Display(Console& console, bool is_verbose) : console_(console), is_verbose_(is_verbose) {}

  void on_progress(const std::string& activity, size_t done, size_t total) override {
    console_.progress(activity, done, total);
  }
  void on_note(const std::string& text) override {
    console_.note(text);
    console_.draw(frame_);
  }
  void on_record(size_t task, const Record& record) override {
    // The first failure of each kind is always shown.
    const bool is_news = !record.stage.empty() && failed_stages_.insert(record.stage).second;
    if (is_verbose_ || is_news) on_note(record_text(task, record));
  }
  void on_status(const TuningStatus& status) override {
    constexpr double kSecondsBetweenLines = 10;
    if (is_interactive()) {
      frame_ = headline(status) + "\n" + task_table(status.tasks);
      console_.draw(frame_);
    } else if (status.elapsed >= next_line_) {
      print_message(headline(status));
      next_line_ = status.elapsed + kSecondsBetweenLines;
    }
  }

 private:
  Console& console_;
  bool is_verbose_;
  std::string frame_;
  double next_line_ = 0;
  std::set<std::string> failed_stages_;
};

/// The few tasks that gained the most, and any that met trouble.
void print_changes(std::vector<TaskStatus> tasks) {
  constexpr size_t kMostGains = 8;
  const auto gain = [](const TaskStatus& task) { return task.default_seconds - task.seconds; };
  std::ranges::stable_sort(tasks, std::greater(), gain);
  std::vector<TaskStatus> shown;
  for (const TaskStatus& task : tasks) {
    if ((gain(task) > 0 && shown.size() < kMostGains) || task.failures > 0 || task.seconds == 0)
      shown.push_back(task);
  }
  if (!shown.empty()) print(task_table(shown));
  const auto faster =
      std::ranges::count_if(tasks, [&](const auto& task) { return gain(task) > 0; });
  print(fmt::format("{} of {} became faster; --verbose lists them all.", faster,
                    count_text(tasks.size(), "task")));
}

void print_result(const TuningResult& result, const std::string& database,
                  const std::string& folder, bool is_verbose) {
  const TuningStatus& status = result.status;
  if (is_verbose) {
    print(task_table(status.tasks));
  } else {
    print_changes(status.tasks);
  }
  print(fmt::format("\n{} in {}, of which {} failed; saved in {}",
                    count_text(status.trials, "trial"), clock_text(status.elapsed), status.failures,
                    database));
  if (const std::optional<ModelComparison>& whole = result.comparison) {
    print(fmt::format("Whole model: {}; {} kept, {} rejected",
                      change_text(whole->default_seconds, whole->tuned_seconds),
                      count_text(whole->kept, "tuned schedule"), whole->rejected));
  } else if (status.seconds() == status.default_seconds()) {
    print(status.trials > 0 ? "No schedule beat the defaults."
                            : "Nothing was tried: no time was left after compiling, or no task has "
                              "a schedule left to try.");
  }
  if (!folder.empty()) print(fmt::format("Wrote {}", folder));
}

ExitStatus run(const Arguments& arguments) {
  CompileOptions options = read_compile_options(arguments);
  options.database = arguments.required("database");
  const TuneOptions tuning = read_tune_options(arguments);
  catch_interrupts();
  Console console;
  Display display(console, arguments.has("verbose"));
  const TuningResult result = tune(read_model_source(arguments), options, tuning, console, display);
  console.erase();
  print_result(result, options.database, tuning.output, arguments.has("verbose"));
  return ExitStatus::Success;
}

}  // namespace

Command tune_command() {
  return {"tune",
          "search for faster schedules, by measuring them",
          {"MODEL"},
          "Searches for each task's fastest schedule, and keeps those that help the whole model.\n"
          "Every trial is saved at once: after Ctrl-C, the same command resumes.",
          join({{{"database", "FILE", "where trials are saved, and resumed from (required)"},
                 {"time", "DURATION",
                  "the length of the whole run, such as 90s or 1h (default: 10m, or no limit with "
                  "--trials)"},
                 {"trials", "N", "the most new candidates to try"},
                 {"output,o", "DIR", "also compile the tuned model into this folder"},
                 task_option("tune only these tasks, by their numbers in `ingot inspect`"),
                 runner_option(),
                 {"verbose", "", "show each trial"},
                 {"random-search", "", "sample at random, as a yardstick for the guided search"},
                 {"seed", "N", "of the search's random numbers (default: another each time)"}},
                model_options(),
                compile_options()}),
          {"ingot tune yolo11n.onnx --database yolo.jsonl --time 10m -o out",
           "ingot tune yolo11n.onnx --database pi.jsonl --runner \"ssh board ingot-worker\" \\\n"
           "    --target \"llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a76\" --threads 4"},
          run};
}

}  // namespace ingot::cli
