#include "compiler/stages.h"

#include <algorithm>

#include "codegen/cuda/pipeline.h"
#include "codegen/target/spelling.h"
#include "frontend/frames/image_input.h"
#include "frontend/kernel/translation.h"
#include "graph/pipeline.h"
#include "runtime/cuda/device.h"
#include "runtime/platform/cpu.h"
#include "runtime/platform/error.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/tensor_files/tensors.h"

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

Bindings read_bindings(const ModelSource& model, const std::vector<Declaration>& inputs,
                       Reporter& reporter) {
  Bindings bindings{model.input_shapes, model.dims};
  for (const auto& [name, path] : model.bound_inputs) {
    bindings.constants[name] = read_tensor_file(path);
  }
  for (const Declaration& input : inputs) {
    const auto bound = bindings.constants.find(input.name);
    if (bound == bindings.constants.end() || !input.dtype) continue;
    bound->second = adapt_input(bound->second, *input.dtype, input.name, reporter);
  }
  return bindings;
}

}  // namespace

std::vector<Graph> import_graphs(const ModelSource& model, Reporter& reporter,
                                 const InputCheck& check) {
  reporter.progress("reading the model", 0, 0);
  const auto bindings_for = [&](const std::vector<Declaration>& inputs) {
    if (check) check(inputs);
    return read_bindings(model, inputs, reporter);
  };
  std::vector<Graph> graphs;
  if (is_kernel_file(model.path)) {
    const std::string text = read_file(model.path);
    const Bindings bindings = bindings_for(kernel_file_inputs(text, model.path));
    graphs.push_back(translate_kernel_file(text, model.path, bindings));
  } else {
    const OnnxModel onnx = OnnxModel::open(model.path);
    graphs = onnx.import(bindings_for(onnx.summary().inputs));
  }
  for (Graph& graph : graphs) take_frames(graph, model.image_inputs);
  return graphs;
}

std::vector<Program> build_programs(const ModelSource& model, const Target& target,
                                    Reporter& reporter) {
  const PipelineExtensions extensions =
      target.gpu ? cuda::pipeline_extensions(*target.gpu) : PipelineExtensions();
  std::vector<Graph> graphs = import_graphs(model, reporter);
  std::vector<Program> programs;
  for (Graph& graph : graphs) {
    reporter.progress("optimising", programs.size(), graphs.size() > 1 ? graphs.size() : 0);
    programs.push_back(build_program(std::move(graph), {}, extensions));
  }
  return programs;
}

Gpu probe_gpu(const std::string& remedy) {
  try {
    const engine::cuda::DeviceProperties device = engine::cuda::describe_device(0);
    return {{device.architecture},
            device.max_threads_per_block,
            device.max_shared_memory_per_block,
            device.registers_per_block,
            device.multiprocessors};
  } catch (const engine::Error& error) {
    refuse("{}.\n{}", error.what(), remedy);
  }
}

std::vector<Target> levels_of(const CompileOptions& options) {
  if (options.threads < 0 || options.threads > kMostThreads) {
    refuse("the thread count cannot be negative, or over {}", kMostThreads);
  }
  std::vector<Target> levels = parse_levels(options.target, [] {
    return probe_gpu("To compile without one, name its architecture: \"cuda -arch=sm_86\"");
  });
  if (!options.precision.empty() && options.precision != "fp32" && options.precision != "fp16") {
    refuse("the precision '{}' is unknown; write fp32 or fp16", options.precision);
  }
  std::optional<Gpu>& gpu = levels.front().gpu;
  if (!gpu && (options.precision == "fp16" || options.emit.contains("cuda"))) {
    refuse("{} is for a GPU; add --target cuda, or leave it out",
           options.precision == "fp16" ? "--precision fp16" : "--emit cuda");
  }
  if (gpu && !options.precision.empty()) gpu->half_precision = options.precision == "fp16";
  for (Target& level : levels) {
    if (options.threads > 0) level.threads = options.threads;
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
  return {options.fast_algorithms, options.max_weight_growth};
}

GenerateOptions generate_options_of(const CompileOptions& options,
                                    std::map<std::string, std::string>& listings) {
  GenerateOptions generation;
  generation.limits = limits_of(options);
  for (const std::string& name : options.emit) generation.listings.insert(listing_named(name));
  generation.on_listing = [&listings](const std::string& name, const std::string& text) {
    listings[name] += text;
  };
  return generation;
}

}  // namespace ingot
