#include "compiler/stages.h"

#include "compiler/tensors.h"
#include "frontend/importer.h"
#include "graph/pipeline.h"
#include "support/error.h"

namespace ingot {
namespace {

std::map<std::string, Tensor> read_bound_inputs(const ModelSource& source, const OnnxModel& model,
                                                Reporter& reporter) {
  std::map<std::string, Tensor> constants;
  if (source.bound_inputs.empty()) return constants;
  for (const auto& [name, path] : source.bound_inputs) constants[name] = read_tensor_file(path);
  for (const Declaration& input : model.summary().inputs) {
    const auto bound = constants.find(input.name);
    if (bound == constants.end() || !input.dtype) continue;
    bound->second = adapt_input(bound->second, *input.dtype, input.name, reporter);
  }
  return constants;
}

}  // namespace

std::vector<Graph> import_graphs(const ModelSource& model, Reporter& reporter) {
  reporter.progress("reading the model", 0, 0);
  const OnnxModel onnx = OnnxModel::open(model.path);
  return onnx.import({model.input_shapes, model.dims, read_bound_inputs(model, onnx, reporter)});
}

std::vector<Program> build_programs(const ModelSource& model, Reporter& reporter) {
  std::vector<Graph> graphs = import_graphs(model, reporter);
  std::vector<Program> programs;
  for (Graph& graph : graphs) {
    reporter.progress("optimising", programs.size(), graphs.size() > 1 ? graphs.size() : 0);
    programs.push_back(build_program(std::move(graph)));
  }
  return programs;
}

Target target_of(const CompileOptions& options) {
  if (options.threads < 0) refuse("the thread count cannot be negative");
  Target target = parse_target(options.target);
  if (options.threads > 0) target.threads = options.threads;
  return target;
}

AlgorithmLimits limits_of(const CompileOptions& options) {
  if (!(options.max_weight_growth >= 1)) refuse("the limit on weight growth must be at least 1");
  return {options.fast_algorithms, options.max_weight_growth};
}

}  // namespace ingot
