#include "tools/report/trace.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "support/timing.h"

namespace ingot {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostCalls = 100'000;

struct Span {
  /// Null for a whole run.
  const engine::KernelStep* step = nullptr;
  double start = 0;
  double seconds = 0;
};

class Recorder : public engine::StepObserver {
 public:
  explicit Recorder(engine::Executor& executor) : executor_(executor) {
    spans.reserve(kMostCalls + 1);
  }

  void run() {
    const double start = clock_.seconds();
    const size_t position = spans.size();
    spans.push_back({nullptr, start});
    executor_.run(this);
    spans[position].seconds = clock_.seconds() - start;
  }

  void before(const engine::KernelStep& /*step*/) override { start_ = clock_.seconds(); }

  void after(const engine::KernelStep& step) override {
    // A GPU's own time lies within what the host saw of the launch.
    const double seen = clock_.seconds() - start_;
    const double seconds = std::min(executor_.device_seconds().value_or(seen), seen);
    if (!is_full()) spans.push_back({&step, start_, seconds});
  }

  bool is_full() const { return spans.size() >= kMostCalls; }

  std::vector<Span> spans;

 private:
  engine::Executor& executor_;
  Stopwatch clock_;
  double start_ = 0;
};

Json event_of(const Span& span, const engine::Manifest& manifest) {
  Json event = {{"name", "run"}, {"cat", "run"},           {"ph", "X"},
                {"pid", 1},      {"ts", 1e6 * span.start}, {"dur", 1e6 * span.seconds},
                {"tid", 1}};
  if (span.step == nullptr) return event;
  const engine::KernelInfo& kernel = manifest.kernels[span.step->kernel];
  event["name"] = kernel.symbol;
  event["cat"] = "kernel";
  event["args"] = {
      {"schedule", kernel.schedule}, {"flop", kernel.flop}, {"nodes", span.step->origins}};
  return event;
}

std::string line_of(const Json& event) {
  return event.dump(-1, ' ', true, Json::error_handler_t::replace);
}

}  // namespace

std::string record_trace(Session& session, size_t runs, Reporter& reporter) {
  engine::Executor& executor = session.executor();
  Recorder recorder(executor);
  for (size_t i = 0; i < runs && !recorder.is_full(); ++i) recorder.run();
  if (recorder.is_full()) reporter.note(fmt::format("The trace ends after {} calls", kMostCalls));

  const std::string gpu = executor.device_name();
  const std::string title = fmt::format(
      "Ingot on {}", gpu.empty() ? fmt::format("{} thread(s)", executor.threads()) : gpu);
  std::string text = "{\"displayTimeUnit\": \"ms\", \"traceEvents\": [\n";
  text += line_of({{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", title}}}});
  for (const Span& span : recorder.spans)
    text += ",\n" + line_of(event_of(span, session.manifest()));
  return text + "\n]}\n";
}

}  // namespace ingot
