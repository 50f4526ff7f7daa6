#include "compiler/notes.h"

#include <fmt/format.h>

#include <filesystem>
#include <map>
#include <set>

#include "graph/interpreter/recipes.h"

namespace ingot {
namespace {

constexpr double kHeavyShare = 0.02;

// The model's node that holds the task's reduction.
std::string heaviest_origin(const Task& task) {
  const Node* heaviest = &task.stages.back();
  for (const Node& stage : task.stages) {
    if (count_flop(make_task({stage}, Loops{})) > count_flop(make_task({*heaviest}, Loops{}))) {
      heaviest = &stage;
    }
  }
  return fmt::format("{}", fmt::join(heaviest->origins, ", "));
}

// Weights in files of their own count too.
int64_t source_bytes(const CompiledModel& compiled, const std::string& path) {
  std::error_code error;
  const uintmax_t file_bytes = std::filesystem::file_size(path, error);
  std::set<std::string> seen;
  int64_t weight_bytes = 0;
  for (const Parameter& parameter : compiled.parameters) {
    for (const Value& source : sources_of(parameter.data)) {
      // Each plan and level has values of its own for one tensor, but they have the same name.
      const bool is_new = seen.insert(source.name() + to_string(source.extents())).second;
      if (is_new) weight_bytes += source.count() * size_of(source.dtype());
    }
  }
  return std::max(weight_bytes, error ? 0 : static_cast<int64_t>(file_bytes));
}

}  // namespace

void note_slow_kernels(const std::vector<Program>& programs, Reporter& reporter) {
  // By node, so that each is named once however many plans there are.
  std::map<std::string, std::string> notes;
  for (const Program& program : programs) {
    double total = 0;
    for_each_task(program.body, [&](const Task& task) { total += count_flop(task); });
    for_each_task(program.body, [&](const Task& task) {
      const Miss* miss = miss_of(task);
      const double share = static_cast<double>(count_flop(task)) / total;
      if (miss == nullptr || !miss->is_costly || share <= kHeavyShare) return;
      const std::string node = heaviest_origin(task);
      notes.try_emplace(
          node, fmt::format("{} has {:.0f}% of the model's work and gets the generic kernel, which "
                            "is slow, because {}",
                            node.empty() ? summarize(task) : node, 100 * share, miss->reason));
    });
  }
  for (const auto& [node, text] : notes) reporter.note(text);
}

void note_missing_bfloat16(const std::vector<Target>& levels, const std::string& precision,
                           Reporter& reporter) {
  std::vector<std::string> lacking;
  for (const Target& level : levels) {
    if (level.precision != Precision::BFloat16) lacking.push_back(level.cpu);
  }
  if (precision != to_string(Precision::BFloat16) || lacking.empty()) return;
  reporter.note(fmt::format("The model stays float32 on {}, for lack of bfloat16 instructions",
                            fmt::join(lacking, ", ")));
}

void note_growth(const CompiledModel& compiled, const std::string& path, Reporter& reporter) {
  // Below this, no size is a concern.
  constexpr double kLeastBytes = 1e6;
  auto bytes = static_cast<double>(compiled.library.size());
  for (const Parameter& parameter : compiled.parameters) bytes += parameter.bytes();
  const auto source = static_cast<double>(source_bytes(compiled, path));
  if (bytes < kLeastBytes || source == 0 || bytes <= 2 * source) return;
  reporter.note(fmt::format(
      "The files are {:.1f} times the size of the model ({:.1f} MB against {:.1f} MB){}",
      bytes / source, bytes / 1e6, source / 1e6,
      compiled.levels.front().preparation ? ""
                                          : ". With --weights compact, each weight is stored once "
                                            "and packed while the model loads"));
}

}  // namespace ingot
