#include "compiler/stages.h"

#include "codegen/lower_task.h"
#include "frontend/frames/image_input.h"
#include "frontend/kernel/translation.h"
#include "support/files.h"
#include "tools/calibration/calibration.h"
#include "tools/calibration/calibration_file.h"
#include "tools/tensor_files/tensors.h"

namespace ingot {
namespace {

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

std::vector<Graph> import_graphs(const ModelSource& model, const Backend& backend,
                                 Reporter& reporter, const InputCheck& check) {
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
    graphs = onnx.import(bindings_for(onnx.summary().inputs),
                         {.keeps_half_intermediates = backend.keeps_half_intermediates()});
  }
  for (Graph& graph : graphs) take_frames(graph, model.image_inputs);
  return graphs;
}

PreparedModel prepare_model(const ModelSource& model, const CompileOptions& options,
                            Reporter& reporter) {
  const Target target = target_of(options);
  PreparedModel prepared{import_graphs(model, backend_for(target), reporter)};
  if (target.precision == Precision::Int8) {
    CalibrationResult calibration = quantize_plans(prepared.graphs, options, reporter);
    prepared.files[kCalibrationFile] = std::move(calibration.file);
    prepared.report = std::move(calibration.report);
  }
  return prepared;
}

std::vector<Program> build_programs(const std::vector<Graph>& graphs, const Target& target,
                                    const AlgorithmLimits& limits, Reporter& reporter) {
  std::vector<Program> programs;
  for (const Graph& graph : graphs) {
    reporter.progress("optimising", programs.size(), graphs.size() > 1 ? graphs.size() : 0);
    programs.push_back(build_program(graph, target, limits));
  }
  return programs;
}

std::vector<Program> build_programs(const ModelSource& model, const Target& target,
                                    const AlgorithmLimits& limits, Reporter& reporter) {
  return build_programs(import_graphs(model, backend_for(target), reporter), target, limits,
                        reporter);
}

}  // namespace ingot
