#include "codegen/target/target.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "codegen/target/gpus.h"
#include "codegen/target/processors.h"
#include "codegen/target/spelling.h"
#include "support/error.h"
#include "support/parallel.h"
#include "support/spelling.h"

namespace ingot {
namespace {

using Architecture = Target::Architecture;

/// In the order of Precision.
constexpr std::array kPrecisions = {"fp32", "fp16", "bf16", "int8"};

std::string take(TargetSpelling& spelling, const std::string& option,
                 const std::string& otherwise) {
  const auto entry = spelling.options.extract(option);
  return entry ? entry.mapped() : otherwise;
}

int read_thread_count(const std::string& text) {
  int threads = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, threads).ptr != end || threads < 1 ||
      threads > kMostThreads) {
    refuse("-num-cores={} is not a number from 1 to {}", text, kMostThreads);
  }
  return threads;
}

// Tiles follow from the spelling alone, so that it gives the same bytes on every machine.
void derive_hardware(Target& target) {
  const bool is_arm = target.architecture == Architecture::AArch64;
  const bool has_avx512 = target.has_feature("avx512f");
  target.vector_bytes = has_avx512 ? 64 : target.has_feature("avx") ? 32 : 16;
  target.vector_registers = is_arm || has_avx512 ? 32 : 16;
  if (has_avx512) target.l2_cache_bytes = int64_t{1} << 20;
}

/// Sorts them by what they need, which is how the runtime tells the best that it can run.
void order_levels(std::vector<Target>& levels) {
  std::stable_sort(levels.begin(), levels.end(), [](const Target& a, const Target& b) {
    return a.features.size() < b.features.size();
  });
  for (auto level = levels.begin(); level != levels.end(); ++level) {
    for (auto lower = levels.begin(); lower != level; ++lower) {
      if (lower->features != level->features) continue;
      refuse(
          "kernels for {} and for {} use the same instructions, so a processor could not choose "
          "between them; leave one out of -mcpu",
          lower->cpu, level->cpu);
    }
  }
}

}  // namespace

std::string to_string(Precision precision) {
  return kPrecisions.at(static_cast<size_t>(precision));
}

Precision parse_precision(const std::string& text) {
  const auto* found = std::ranges::find(kPrecisions, text);
  if (found == kPrecisions.end()) {
    refuse("the precision '{}' is unknown; write fp32, bf16, fp16 or int8", text);
  }
  return static_cast<Precision>(found - kPrecisions.begin());
}

bool Target::converts_float16() const {
  return architecture == Architecture::AArch64 || has_feature("f16c");
}

bool Target::has_feature(const std::string& name) const {
  return std::binary_search(features.begin(), features.end(), name);
}

bool Target::plans_for(const std::string& name) const {
  return has_feature(name) || std::ranges::count(emulated_features, name) > 0;
}

std::string Target::triple() const {
  return architecture == Architecture::X86_64 ? "x86_64-linux-gnu" : "aarch64-linux-gnu";
}

std::vector<Target> parse_levels(const std::string& text, const GpuProbe& probe, Precision work) {
  TargetSpelling spelling = read_target_spelling(text, work);
  Target common;
  if (spelling.kind != "native" && spelling.kind != "llvm") {
    common.precision = parse_precision(take(spelling, "precision", "fp32"));
    common.gpu = read_gpu(spelling.kind, spelling.options, probe);
  }
  common.architecture = host_architecture();
  common.architecture = architecture_of(take(spelling, "mtriple", common.triple()));
  common.threads = read_thread_count(
      take(spelling, "num-cores", std::to_string(common.gpu ? 1 : available_cores())));
  const std::string list = take(spelling, "mcpu", spelling.kind == "native" ? "native" : "");
  const std::string changes = take(spelling, "mattr", "");
  if (!spelling.options.empty()) {
    const std::string& option = spelling.options.begin()->first;
    refuse(
        "the target's option -{} is unknown; the nearest is -{}. A CPU takes -mtriple, -mcpu, "
        "-mattr and -num-cores",
        option, nearest_name(option, {"mtriple", "mcpu", "mattr", "num-cores"}));
  }

  const std::vector<std::string> processors = split_text(list, ',');
  if (processors.size() > 1 && common.gpu) refuse("a GPU's host takes one -mcpu, not {}", list);
  std::vector<Target> levels;
  for (const std::string& processor : processors) {
    if (processor.empty() && processors.size() > 1) refuse("-mcpu={} has an empty name", list);
    Target& level = levels.emplace_back(common);
    level.cpu = processor;
    resolve_processor(level, changes);
    derive_hardware(level);
  }
  order_levels(levels);
  return levels;
}

Target parse_target(const std::string& text, const GpuProbe& probe) {
  const std::vector<Target> levels = parse_levels(text, probe);
  if (levels.size() > 1) refuse("the target '{}' has several levels; name one with -mcpu", text);
  return levels[0];
}

std::string to_string(const Target& target) {
  const std::string changes = feature_changes(target);
  return fmt::format("{} -mtriple={} -mcpu={}{}{}",
                     target.gpu ? to_string(*target.gpu, target.precision) : "llvm",
                     target.triple(), target.cpu, changes.empty() ? "" : " -mattr=", changes);
}

std::string tuning_name(const Target& target) {
  return to_string(with_usual_narrow_features(target)) +
         (target.precision == Precision::BFloat16 ? " -precision=bf16" : "");
}

}  // namespace ingot
