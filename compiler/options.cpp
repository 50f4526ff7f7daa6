#include "compiler/options.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <memory>
#include <sstream>

#include "codegen/artifact/static_model.h"
#include "codegen/backends.h"
#include "codegen/target/processors.h"
#include "codegen/target/spelling.h"
#include "runtime/platform/cpu.h"
#include "support/error.h"
#include "support/files.h"
#include "tuner/measure/runner.h"

namespace ingot {
namespace {

Listing listing_named(const std::string& name) {
  if (name == "graph") return Listing::Graph;
  if (name == "loops") return Listing::Loops;
  if (name == "llvm") return Listing::Llvm;
  if (name == "asm") return Listing::Assembly;
  if (name == "cuda") return Listing::Cuda;
  refuse("cannot emit '{}' for this target; choose from graph, loops, llvm, asm and cuda", name);
}

FastAlgorithms fast_algorithms_of(const CompileOptions& options) {
  const std::string& name = options.which_fast_algorithms;
  if (name != "none" && name != "safe" && name != "all") {
    refuse("'{}' names no set of fast algorithms; write none, safe or all", name);
  }
  if (!options.fast_algorithms || name == "none") return FastAlgorithms::None;
  return name == "safe" ? FastAlgorithms::Safe : FastAlgorithms::All;
}

WeightForm weight_form_of(const CompileOptions& options) {
  if (options.weights == "packed") return WeightForm::Packed;
  if (options.weights == "compact") return WeightForm::Compact;
  if (!options.weights.empty()) {
    refuse("'{}' is no way to store weights; write packed or compact", options.weights);
  }
  // Each level packs its weights in its own way.
  return levels_of(options).size() > 1 ? WeightForm::Compact : WeightForm::PackedOrHalf;
}

void require_support(const Target& target, const CompileOptions& options) {
  const Backend& backend = backend_for(target);
  const char* remedy = backend.host() == nullptr
                           ? "is for a GPU; add --target cuda, or leave it out"
                           : "is for a CPU; leave it out";
  if (!backend.offers(target.precision)) {
    refuse("--precision {} {}", to_string(target.precision), remedy);
  }
  if (target.precision != Precision::Int8 &&
      (!options.calibrate.empty() || std::isfinite(options.max_error))) {
    refuse("{} is for quantising; add --precision int8, or leave it out",
           options.calibrate.empty() ? "--max-error" : "--calibrate");
  }
  for (const std::string& name : options.emit) {
    if (!backend.offers(listing_named(name))) refuse("--emit {} {}", name, remedy);
  }
}

}  // namespace

Gpu probe_gpu(const std::string& remedy) {
  // In another process, since the caller may want to fork() later.
  const std::string command = local_worker_command() + " --describe-gpu 2>&1";
  const std::unique_ptr<FILE, int (*)(FILE*)> pipe(popen(command.c_str(), "re"), pclose);
  std::string answer(4096, '\0');
  answer.resize(pipe ? std::fread(answer.data(), 1, answer.size(), pipe.get()) : 0);
  Gpu gpu{{0}};
  std::istringstream numbers(answer);
  numbers >> gpu.architectures[0] >> gpu.max_threads_per_block >> gpu.max_shared_memory_per_block >>
      gpu.registers_per_block >> gpu.multiprocessors;
  if (!numbers) refuse("{}.\n{}", answer.empty() ? "ingot-worker does not start" : answer, remedy);
  return gpu;
}

std::vector<Target> levels_of(const CompileOptions& options, bool is_quantized) {
  if (options.threads < 0 || options.threads > kMostThreads) {
    refuse("the thread count cannot be negative, or over {}", kMostThreads);
  }
  const auto probe = [] {
    return probe_gpu("To compile without one, name its architecture: \"cuda -arch=sm_86\"");
  };
  const Precision work = is_quantized                ? Precision::Int8
                         : options.precision.empty() ? Precision::Float32
                                                     : parse_precision(options.precision);
  std::vector<Target> levels = parse_levels(options.target, probe, work);
  for (Target& level : levels) {
    if (options.threads > 0) level.threads = options.threads;
    if (!options.precision.empty()) level.precision = parse_precision(options.precision);
    require_support(level, options);
    if (level.precision == Precision::BFloat16 && !has_bfloat16_products(level)) {
      level.precision = Precision::Float32;
    }
  }
  return levels;
}

Target best_level(const std::vector<Target>& levels, const std::vector<std::string>& features) {
  const auto best = std::find_if(levels.rbegin(), levels.rend(), [&](const Target& level) {
    return engine::missing_features(level.features, features).empty();
  });
  return best != levels.rend() ? *best : levels.front();
}

Target target_of(const CompileOptions& options) {
  return best_level(levels_of(options), engine::host_cpu_features());
}

AlgorithmLimits limits_of(const CompileOptions& options) {
  if (!(options.max_weight_growth >= 1)) refuse("the limit on weight growth must be at least 1");
  return {fast_algorithms_of(options), options.max_weight_growth};
}

GenerateOptions generate_options_of(const CompileOptions& options,
                                    std::map<std::string, std::string>& listings) {
  GenerateOptions generation;
  generation.limits = limits_of(options);
  generation.weights = weight_form_of(options);
  for (const std::string& name : options.emit) generation.listings.insert(listing_named(name));
  generation.on_listing = [&listings](const std::string& name, const std::string& text) {
    listings[name] += text;
  };
  return generation;
}

void check_options(const CompileOptions& options) {
  levels_of(options);
  limits_of(options);
  weight_form_of(options);
  if (!options.static_name.empty()) static_symbol(options.static_name);
  if (!(options.max_error > 0)) refuse("--max-error must be above 0, as in 0.02 for 2%");
}

void require_writable(const std::string& folder) { StagedFiles(folder).add("deploy_lib.so", {}); }

}  // namespace ingot
