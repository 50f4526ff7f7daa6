#include "codegen/target/gpus.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "support/error.h"
#include "support/spelling.h"

namespace ingot {
namespace {

using Options = std::map<std::string, std::string>;

struct Tag {
  std::string_view name;
  int architecture;
  int multiprocessors;
  bool has_arm_host = false;
};

constexpr auto kTags = std::to_array<Tag>({
    {"nvidia/jetson-nano", 53, 1, true},
    {"nvidia/tesla-p100", 60, 56},
    {"nvidia/geforce-gtx-1080-ti", 61, 28},
    {"nvidia/jetson-tx2", 62, 2, true},
    {"nvidia/nvidia-v100", 70, 80},
    {"nvidia/tesla-v100", 70, 80},
    {"nvidia/jetson-agx-xavier", 72, 8, true},
    {"nvidia/jetson-xavier-nx", 72, 6, true},
    {"nvidia/nvidia-t4", 75, 40},
    {"nvidia/tesla-t4", 75, 40},
    {"nvidia/geforce-rtx-2080-ti", 75, 68},
    {"nvidia/nvidia-a100", 80, 108},
    {"nvidia/nvidia-a30", 80, 56},
    {"nvidia/nvidia-a10", 86, 72},
    {"nvidia/nvidia-a10g", 86, 80},
    {"nvidia/nvidia-a40", 86, 84},
    {"nvidia/rtx-a6000", 86, 84},
    {"nvidia/geforce-rtx-3060", 86, 28},
    {"nvidia/geforce-rtx-3070", 86, 46},
    {"nvidia/geforce-rtx-3080", 86, 68},
    {"nvidia/geforce-rtx-3090", 86, 82},
    {"nvidia/geforce-rtx-3090-ti", 86, 84},
    {"nvidia/jetson-orin-nano", 87, 8, true},
    {"nvidia/jetson-orin-nx", 87, 8, true},
    {"nvidia/jetson-agx-orin-32gb", 87, 14, true},
    {"nvidia/jetson-agx-orin-64gb", 87, 16, true},
    {"nvidia/nvidia-l4", 89, 58},
    {"nvidia/nvidia-l40s", 89, 142},
    {"nvidia/geforce-rtx-4060", 89, 24},
    {"nvidia/geforce-rtx-4070", 89, 46},
    {"nvidia/geforce-rtx-4070-ti", 89, 60},
    {"nvidia/geforce-rtx-4080", 89, 76},
    {"nvidia/geforce-rtx-4090", 89, 128},
    {"nvidia/nvidia-h100", 90, 132},
    {"nvidia/nvidia-h200", 90, 132},
    {"nvidia/nvidia-b200", 100, 148},
    {"nvidia/jetson-agx-thor", 110, 20, true},
    {"nvidia/geforce-rtx-5060", 120, 30},
    {"nvidia/geforce-rtx-5070", 120, 48},
    {"nvidia/geforce-rtx-5070-ti", 120, 70},
    {"nvidia/geforce-rtx-5080", 120, 84},
    {"nvidia/geforce-rtx-5090", 120, 170},
    {"nvidia/rtx-pro-6000-blackwell", 120, 188},
});

struct Limit {
  const char* option;
  int64_t Gpu::* field;
  /// Below this, some task would have no schedule.
  int64_t least;
};

constexpr auto kLimits = std::to_array<Limit>({
    {"max_threads_per_block", &Gpu::max_threads_per_block, 32},
    {"max_shared_memory_per_block", &Gpu::max_shared_memory_per_block, 16384},
    {"registers_per_block", &Gpu::registers_per_block, 32768},
    {"multiprocessors", &Gpu::multiprocessors, 1},
});

std::optional<int64_t> read_number(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() && number < int64_t{1} << 31
             ? std::optional(number)
             : std::nullopt;
}

std::vector<int> read_architectures(const std::string& list) {
  std::set<int> architectures;
  for (std::string name : split_text(list, ',')) {
    // As in sm_90a. No kernel uses what such a variant adds, so the plain code serves.
    if (name.ends_with('a') || name.ends_with('f')) name.pop_back();
    const auto number = name.starts_with("sm_") ? read_number(name.substr(3)) : std::nullopt;
    if (!number || *number < 50 || *number > 999) {
      refuse("-arch={} is not supported; name sm_50 or later, as in -arch=sm_75,sm_86", list);
    }
    architectures.insert(static_cast<int>(*number));
  }
  return {architectures.begin(), architectures.end()};
}

// Of a common GPU of that architecture.
int64_t usual_multiprocessors(int architecture) {
  constexpr auto kCounts = std::to_array<std::pair<int, int>>({{53, 1},
                                                               {60, 56},
                                                               {61, 28},
                                                               {62, 2},
                                                               {70, 80},
                                                               {72, 8},
                                                               {80, 108},
                                                               {86, 72},
                                                               {87, 8},
                                                               {89, 58},
                                                               {90, 132},
                                                               {100, 148},
                                                               {103, 148},
                                                               {110, 20},
                                                               {120, 84},
                                                               {121, 48}});
  const auto* found = std::ranges::find(kCounts, architecture, &std::pair<int, int>::first);
  return found != kCounts.end() ? found->second : Gpu().multiprocessors;
}

Gpu read_tag(const std::string& name, Options& options) {
  for (const Tag& tag : kTags) {
    if (tag.name != name) continue;
    if (tag.architecture == 53 || tag.architecture == 62) {
      refuse(
          "{} ends at CUDA 10.2, and Ingot needs a driver for CUDA 12. Its processor is the target "
          "nvidia/jetson-nano-cpu, which suits the TX2 too",
          name);
    }
    if (tag.has_arm_host) options.try_emplace("mtriple", "aarch64-linux-gnu");
    return {.architectures = {tag.architecture}, .multiprocessors = tag.multiprocessors};
  }
  bug("'{}' is not a GPU's tag", name);
}

void read_limits(Options& options, Gpu& gpu) {
  if (auto alias = options.extract("max_num_threads")) {
    options.try_emplace("max_threads_per_block", alias.mapped());
  }
  for (const Limit& limit : kLimits) {
    const auto given = options.extract(limit.option);
    if (!given) continue;
    gpu.*limit.field = read_number(given.mapped()).value_or(0);
    if (gpu.*limit.field < limit.least) {
      refuse("-{}={} is not a number of at least {}", limit.option, given.mapped(), limit.least);
    }
  }
  if (const auto warp = options.extract("thread_warp_size"); warp && warp.mapped() != "32") {
    refuse("-thread_warp_size={} is not supported; NVIDIA's warps have 32 threads", warp.mapped());
  }
  options.erase("l2_cache_size_bytes");  // In TVM's tags. No schedule here depends on it.
}

}  // namespace

Gpu read_gpu(const std::string& kind, Options& options, const GpuProbe& probe) {
  Gpu gpu = kind == "cuda" ? Gpu() : read_tag(kind, options);
  if (const auto list = options.extract("arch"))
    gpu.architectures = read_architectures(list.mapped());
  if (kind == "cuda" && !gpu.architectures.empty() && !options.contains("multiprocessors")) {
    gpu.multiprocessors = usual_multiprocessors(gpu.architectures.front());
    gpu.assumes_multiprocessors = true;
  }
  if (gpu.architectures.empty()) {
    if (!probe) refuse("the target needs an architecture, as in \"cuda -arch=sm_86\"");
    gpu = probe();
  }
  read_limits(options, gpu);
  const std::set<std::string> of_host = {"mtriple", "mcpu", "mattr", "num-cores"};
  for (const auto& [option, value] : options) {
    if (of_host.contains(option)) continue;
    std::vector<std::string> known = {"arch", "precision", "mtriple", "mcpu"};
    for (const Limit& limit : kLimits) known.emplace_back(limit.option);
    refuse("the target's option -{} is unknown; the nearest is -{}. A GPU takes -{}", option,
           nearest_name(option, known), fmt::join(known, ", -"));
  }
  return gpu;
}

std::vector<std::string> gpu_tags() {
  std::vector<std::string> names;
  for (const Tag& tag : kTags) names.emplace_back(tag.name);
  return names;
}

std::string to_string(const Gpu& gpu, Precision precision) {
  std::string text = "cuda -arch=";
  for (const int architecture : gpu.architectures) {
    text += fmt::format("{}sm_{}", text.ends_with('=') ? "" : ",", architecture);
  }
  if (precision != Precision::Float32) text += " -precision=" + to_string(precision);
  // Tuning records are kept under this text, so an assumed number stays out of it.
  const bool names_multiprocessors =
      !gpu.assumes_multiprocessors &&
      (gpu.multiprocessors != Gpu().multiprocessors ||
       gpu.multiprocessors != usual_multiprocessors(gpu.architectures.front()));
  for (const Limit& limit : kLimits) {
    if (limit.field == &Gpu::multiprocessors ? names_multiprocessors
                                             : gpu.*limit.field != Gpu().*limit.field) {
      text += fmt::format(" -{}={}", limit.option, gpu.*limit.field);
    }
  }
  return text;
}

}  // namespace ingot
