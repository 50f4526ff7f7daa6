#include "tools/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "support/files.h"
#include "tools/report/html.h"
#include "tools/report/trace.h"

namespace ingot::cli {
namespace {

/// One kernel, or one step.
struct Row {
  const engine::KernelInfo* kernel = nullptr;
  int64_t calls = 0;
  double seconds = 0;
  std::vector<std::string> nodes;
  /// Of all its calls.
  int64_t flop = 0;

  double gflops() const { return 1e-9 * static_cast<double>(flop) / std::max(seconds, 1e-9); }

  /// Of the peak for its type, if that is known.
  std::optional<double> share_of(const Peaks& peaks) const {
    const auto peak = peaks.find(kernel->operands);
    return peak != peaks.end() ? std::optional(1e9 * gflops() / peak->second) : std::nullopt;
  }
};

std::vector<Row> rows_of(const Profile& profile, const engine::Manifest& manifest, bool by_step) {
  std::vector<Row> rows(by_step ? profile.steps.size() : manifest.kernels.size());
  for (size_t i = 0; i < profile.steps.size(); ++i) {
    const StepCost& cost = profile.steps[i];
    Row& row = rows[by_step ? i : cost.step->kernel];
    row.kernel = &manifest.kernels[cost.step->kernel];
    row.calls += cost.calls;
    row.flop += cost.flop * cost.calls;
    row.seconds += cost.seconds;
    row.nodes.insert(row.nodes.end(), cost.step->origins.begin(), cost.step->origins.end());
  }
  std::erase_if(rows, [](const Row& row) { return row.kernel == nullptr; });
  if (!by_step) {
    std::stable_sort(rows.begin(), rows.end(),
                     [](const Row& a, const Row& b) { return a.seconds > b.seconds; });
  }
  return rows;
}

double total_seconds(const std::vector<Row>& rows) {
  double total = 0;
  for (const Row& row : rows) total += row.seconds;
  return total;
}

void print_as_json(const std::vector<Row>& rows, const Profile& profile, const Peaks& peaks,
                   const engine::Executor& executor) {
  const double total = std::max(total_seconds(rows), 1e-9);
  Json json = {{"median_ms", 1e3 * profile.seconds},
               {"runs", profile.runs},
               {"threads", executor.threads()}};
  if (!executor.device_name().empty()) json["device"] = executor.device_name();
  json["peak_gflops"] = Json::object();
  for (const auto& [type, peak] : peaks) json["peak_gflops"][type] = 1e-9 * peak;
  json["kernels"] = Json::array();
  for (const Row& row : rows) {
    const std::optional<double> of_peak = row.share_of(peaks);
    json["kernels"].push_back({{"kernel", row.kernel->symbol},
                               {"task", row.kernel->task_key},
                               {"calls", row.calls},
                               {"ms", 1e3 * row.seconds},
                               {"share", row.seconds / total},
                               {"flop", row.flop / std::max<int64_t>(row.calls, 1)},
                               {"gflops", row.gflops()},
                               {"operands", row.kernel->operands},
                               {"of_peak", of_peak ? Json(*of_peak) : Json()},
                               {"schedule", row.kernel->schedule},
                               {"nodes", row.nodes}});
  }
  print_json(json);
}

void print_table(const std::vector<Row>& rows, const Profile& profile, const Peaks& peaks,
                 const engine::Executor& executor) {
  constexpr size_t kNodesShown = 3;
  const double total = total_seconds(rows);
  Table table({"Kernel", ">Calls", ">Time", ">Share", ">GFLOP/s", "Type", ">Of peak",
               "Schedule, and ONNX nodes"});
  for (const Row& row : rows) {
    const std::optional<double> of_peak = row.share_of(peaks);
    table.add({row.kernel->symbol, std::to_string(row.calls), duration_text(row.seconds),
               fmt::format("{:.1f}%", 100 * row.seconds / std::max(total, 1e-9)),
               fmt::format("{:.1f}", row.gflops()), row.kernel->operands,
               of_peak ? fmt::format("{:.0f}%", 100 * *of_peak) : "", row.kernel->schedule});
    if (!row.nodes.empty())
      table.add({"", "", "", "", "", "", "", list_text(row.nodes, kNodesShown)});
  }
  print(table.text());
  const std::string gpu = executor.device_name();
  print(fmt::format("\n{} in kernels, of {} a run; medians of {} on {}", duration_text(total),
                    duration_text(profile.seconds), count_text(profile.runs, "run"),
                    gpu.empty() ? count_text(executor.threads(), "thread") : gpu));
  std::vector<std::string> rates;
  for (const auto& [type, peak] : peaks)
    rates.push_back(fmt::format("{:.0f} in {}", 1e-9 * peak, type));
  if (!rates.empty()) print("Peak GFLOP/s: " + list_text(rates));
}

/// A second, from an option that counts in billions.
std::optional<double> read_rate(const Arguments& arguments, const std::string& name) {
  const std::optional<std::string> text = arguments.text(name);
  if (!text) return std::nullopt;
  double value = 0;
  const char* end = text->data() + text->size();
  if (std::from_chars(text->data(), end, value).ptr != end || !std::isnormal(1e9 * value) ||
      value < 0) {
    throw UsageError(fmt::format("--{} takes a number above 0, not '{}'", name, *text));
  }
  return 1e9 * value;
}

PageOptions read_page_options(const Arguments& arguments) {
  for (const char* name : {"database", "peak-gflops", "bandwidth"}) {
    if (arguments.has(name) && !arguments.has("html")) {
      throw UsageError(fmt::format("--{} is for --html", name));
    }
  }
  // Only the folder's name, since pages get passed around.
  const std::filesystem::path folder = std::filesystem::absolute(arguments.operands[0] + "/");
  return {folder.lexically_normal().parent_path().filename(),
          arguments.text("database").value_or(""), read_rate(arguments, "peak-gflops"),
          read_rate(arguments, "bandwidth")};
}

ExitStatus run(const Arguments& arguments) {
  const PageOptions page_options = read_page_options(arguments);
  const std::optional<int64_t> runs = read_runs(arguments);
  Console console;
  Session session = open_session(arguments);
  prepare_inputs(session, arguments, console);
  const Profile measured = profile(session, runs, console);

  const auto write = [&](const std::string& path, const std::string& content) {
    write_file(path, {bytes_of(content)});
    console.note("Wrote " + path);
  };
  // The trace comes first, while the caches are as the runs left them.
  if (const auto path = arguments.text("trace")) {
    constexpr size_t kTracedRuns = 10;
    write(*path, record_trace(session, std::min(measured.runs, kTracedRuns), console));
  }
  const Peaks peaks = measure_peaks(session);
  console.erase();
  const auto show = arguments.has("json") ? print_as_json : print_table;
  show(rows_of(measured, session.manifest(), arguments.has("steps")), measured, peaks,
       session.executor());
  if (const auto path = arguments.text("html")) {
    write(*path, profile_page(session, measured, peaks, page_options, console));
  }
  return ExitStatus::Success;
}

}  // namespace

Command profile_command() {
  return {
      "profile",
      "show where a compiled model's time goes",
      {"DIR"},
      "Times each kernel within whole runs, so with the caches as the model leaves them.\n"
      "GFLOP/s counts the operations of the definition, so a fast algorithm can pass the peak.",
      join({timing_options(),
            {{"steps", "", "list each step in running order, not each kernel by its time"},
             {"html", "FILE", "also write a page with the times, a roofline and the memory plan"},
             {"database", "FILE", "add this database's tuning curve to the page"},
             {"peak-gflops", "RATE", "the roofline's float32 roof; a CPU's is measured"},
             {"bandwidth", "RATE", "its memory roof in GB/s; a CPU's is measured"},
             {"trace", "FILE", "also write up to ten runs in Chrome's trace format"}}}),
      {"ingot profile out --threads 1", "ingot profile out --html out.html --database yolo.jsonl"},
      run};
}

}  // namespace ingot::cli
