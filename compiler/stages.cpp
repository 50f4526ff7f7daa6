#include "compiler/stages.h"

#include "codegen/lower_task.h"
#include "compiler/states.h"
#include "frontend/frames/description.h"
#include "frontend/frames/image_input.h"
#include "frontend/kernel/translation.h"
#include "graph/tasks/states.h"
#include "support/files.h"
#include "tools/calibration/calibration.h"
#include "tools/calibration/calibration_file.h"
#include "tools/tensor_files/tensors.h"

namespace ingot {
namespace {

constexpr std::string_view kMaxSizeKey = "ingot.max_size.";

Bindings read_bindings(const ModelSource& model, const std::vector<Declaration>& inputs,
                       Reporter& reporter) {
  Bindings bindings{model.input_shapes, model.dims,         {},
                    model.dim_ranges,   model.input_ranges, model.typical};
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
                                 Reporter& reporter, const InputCheck& check,
                                 const ShapeSet& exact_shapes) {
  reporter.progress("reading the model", 0, 0);
  const auto bindings_for = [&](const std::vector<Declaration>& inputs) {
    if (check) check(inputs);
    Bindings bindings = read_bindings(model, inputs, reporter);
    bindings.exact_shapes = exact_shapes;
    return bindings;
  };
  std::vector<Graph> graphs;
  if (is_kernel_file(model.path)) {
    const std::string text = read_file(model.path);
    const Bindings bindings = bindings_for(kernel_file_inputs(text, model.path));
    graphs.push_back(translate_kernel_file(text, model.path, bindings));
  } else {
    const OnnxModel onnx = OnnxModel::open(model.path);
    graphs = onnx.import(bindings_for(onnx.summary().inputs),
                         {.keeps_half_intermediates = backend.keeps_half_intermediates(),
                          .max_sizes = model.max_sizes,
                          .has_states = !model.states.empty()});
  }
  std::map<std::string, ImageInput> images = model.image_inputs;
  for (auto& [name, image] : images) {
    if (image.frame.find(',') != std::string::npos) image = parse_image_input(image.frame);
  }
  for (Graph& graph : graphs) {
    take_frames(graph, images);
    keep_states(graph, model.states);
    std::erase_if(graph.metadata,
                  [](const auto& entry) { return entry.first.starts_with(kMaxSizeKey); });
    for (const auto& [name, size] : model.max_sizes) {
      graph.metadata[std::string(kMaxSizeKey) + name] = std::to_string(size);
    }
  }
  return graphs;
}

void restore_recorded_options(const std::vector<std::pair<std::string, std::string>>& metadata,
                              ModelSource& model) {
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(kMaxSizeKey))
      model.max_sizes[key.substr(kMaxSizeKey.size())] = std::stoll(value);
    if (key.starts_with(kStateKey)) model.states[value] = key.substr(kStateKey.size());
  }
}

PreparedModel prepare_model(const ModelSource& model, const CompileOptions& options,
                            Reporter& reporter) {
  const Target target = target_of(options);
  PreparedModel prepared{import_graphs(model, backend_for(target), reporter)};
  if (target.precision == Precision::Int8) {
    // Ranges are calibrated at their typical sizes.
    const auto at_typical_sizes = [&](const Graph& plan) {
      ShapeSet shapes;
      for (size_t i = 0; const Value& input : plan.body.parameters) {
        const std::string& name = plan.input_names[i++];
        const Shape shape = static_shape(typical_extents(input.shape()));
        shapes[name] = shape_in_model({plan.metadata.begin(), plan.metadata.end()}, name, shape);
      }
      return import_graphs(model, backend_for(target), reporter, {}, shapes).front();
    };
    CalibrationResult calibration =
        quantize_plans(prepared.graphs, at_typical_sizes, options, reporter);
    prepared.files[kCalibrationFile] = std::move(calibration.file);
    prepared.report = std::move(calibration.report);
  }
  return prepared;
}

ProgramBuilder program_builder(const std::vector<Graph>& graphs, const Target& target,
                               const AlgorithmLimits& limits, Reporter& reporter) {
  return [&](Chooser& arranger) {
    std::vector<Program> programs;
    for (const Graph& graph : graphs) {
      reporter.progress("optimising", programs.size(), graphs.size() > 1 ? graphs.size() : 0);
      programs.push_back(build_program(graph, target, limits, arranger));
    }
    return programs;
  };
}

std::vector<Program> build_programs(const std::vector<Graph>& graphs, const Target& target,
                                    const AlgorithmLimits& limits, Reporter& reporter,
                                    const Catalog& catalog) {
  return build_as_recorded(catalog, program_builder(graphs, target, limits, reporter), target,
                           limits);
}

}  // namespace ingot
