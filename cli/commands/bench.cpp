#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "tools/profile.h"

namespace ingot::cli {
namespace {

ExitStatus run(const Arguments& arguments) {
  const std::optional<int64_t> runs = read_runs(arguments);
  Console console;
  const Stopwatch loading;
  Session session = open_session(arguments);
  const double load = loading.seconds();
  prepare_inputs(session, arguments, console);
  const std::vector<double> times = time_runs(session, runs, console);
  const std::string gpu = session.executor().device_name();
  const double on_gpu = gpu.empty() ? 0 : time_on_device(session, times.size());
  console.erase();

  const double middle = median(times);
  const double least = quantile(times, 0);
  const double p99 = quantile(times, 0.99);
  const int threads = session.executor().threads();
  if (arguments.has("json")) {
    Json json = {{"median_ms", 1e3 * middle},
                 {"min_ms", 1e3 * least},
                 {"p99_ms", 1e3 * p99},
                 {"runs", times.size()},
                 {"threads", threads},
                 {"load_ms", 1e3 * load},
                 {"target", session.manifest().target}};
    if (!gpu.empty()) json.update({{"device", gpu}, {"device_ms", 1e3 * on_gpu}});
    print_json(json);
  } else {
    print(fmt::format("median {}, fastest {}, 99th percentile {}\n{} on {}; loading took {}",
                      duration_text(middle), duration_text(least), duration_text(p99),
                      count_text(times.size(), "run"), count_text(threads, "thread"),
                      duration_text(load)));
    if (session.manifest().levels.size() > 1) print("Level " + session.manifest().cpu);
    if (!gpu.empty())
      print(fmt::format("{} on {}, without the copies in and out", duration_text(on_gpu), gpu));
  }
  return ExitStatus::Success;
}

}  // namespace

Command bench_command() {
  return {"bench",
          "time a compiled model",
          {"DIR"},
          "Times whole runs, from inputs to outputs in the model's own layouts, after a warm-up.\n"
          "Inputs that are not given are seeded and random.",
          timing_options(),
          {"ingot bench out --threads 1 --runs 100 --json"},
          run};
}

}  // namespace ingot::cli
