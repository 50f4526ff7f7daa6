#include "tools/profile.h"

#include <cmath>
#include <set>
#include <unordered_map>

#include "support/timing.h"
#include "tools/report/roofs.h"

namespace ingot {
namespace {

/// The first run touches every page for the first time, and the second fills the caches.
constexpr int64_t kWarmUpRuns = 2;

class StepTimer : public engine::StepObserver {
 public:
  explicit StepTimer(const engine::Executor& executor) : executor_(executor) {}

  void before(const engine::KernelStep& /*step*/) override { start_ = now(); }

  void after(const engine::KernelStep& step) override {
    const double seconds = executor_.device_seconds().value_or(now() - start_);
    Samples& samples = samples_[&step];
    if (samples.calls++ == 0) order_.push_back(&step);
    samples.flop +=
        static_cast<double>(step.flop ? executor_.evaluate(*step.flop)
                                      : executor_.model().manifest().kernels[step.kernel].flop);
    // The latest are kept, so that a step in a long loop needs little memory.
    constexpr size_t kMostKept = 1000;
    if (samples.seconds.size() < kMostKept) {
      samples.seconds.push_back(seconds);
    } else {
      samples.seconds[samples.calls % kMostKept] = seconds;
    }
  }

  /// Every run makes the same calls, since the inputs are the same.
  std::vector<StepCost> costs(int64_t runs) const {
    std::vector<StepCost> costs;
    for (const engine::KernelStep* step : order_) {
      const Samples& samples = samples_.at(step);
      const int64_t calls = samples.calls / (runs + kWarmUpRuns);
      const auto warm = samples.seconds.end() - std::min(calls * runs, std::ssize(samples.seconds));
      costs.push_back({step, calls,
                       static_cast<double>(calls) * median({warm, samples.seconds.end()}),
                       std::llround(samples.flop / static_cast<double>(samples.calls))});
    }
    return costs;
  }

 private:
  struct Samples {
    int64_t calls = 0;
    std::vector<double> seconds;
    double flop = 0;
  };

  const engine::Executor& executor_;
  double start_ = 0;
  std::vector<const engine::KernelStep*> order_;
  std::unordered_map<const engine::KernelStep*, Samples> samples_;
};

}  // namespace

std::vector<double> time_runs(Session& session, std::optional<int64_t> runs, Reporter& reporter,
                              engine::StepObserver* observer) {
  constexpr double kSeconds = 3;
  constexpr int64_t kFewest = 5;
  constexpr int64_t kMost = 10000;
  for (int64_t i = 0; i < kWarmUpRuns; ++i) session.executor().run(observer);

  std::vector<double> times;
  const Stopwatch whole;
  const auto wants_more = [&](int64_t done) {
    return runs ? done < *runs : done < kFewest || (done < kMost && whole.seconds() < kSeconds);
  };
  while (wants_more(std::ssize(times))) {
    reporter.progress("timing", times.size(), runs.value_or(0));
    const Stopwatch run;
    session.executor().run(observer);
    times.push_back(run.seconds());
  }
  return times;
}

Peaks measure_peaks(Session& session) {
  if (!session.executor().device_name().empty()) return {};
  const engine::Manifest& manifest = session.manifest();
  std::set<std::string> types = {"float32"};
  for (const engine::KernelInfo& kernel : manifest.kernels) types.insert(kernel.operands);
  Peaks peaks;
  for (const std::string& type : types) {
    const auto peak = measure_peak(type, manifest.cpu_features, session.executor().threads());
    if (peak) peaks[type] = *peak;
  }
  return peaks;
}

double time_on_device(Session& session, size_t runs) {
  std::vector<double> times;
  while (times.size() < runs) {
    session.executor().run();
    times.push_back(session.executor().device_seconds().value());
  }
  return median(times);
}

Profile profile(Session& session, std::optional<int64_t> runs, Reporter& reporter) {
  StepTimer timer(session.executor());
  const std::vector<double> times = time_runs(session, runs, reporter, &timer);
  return {timer.costs(std::ssize(times)), median(times), times.size()};
}

}  // namespace ingot
