#include "tools/calibration/calibration.h"

#include <algorithm>
#include <cmath>

#include "graph/pipeline.h"
#include "graph/precision/quantizer/preparation.h"
#include "graph/precision/quantizer/quantize.h"
#include "support/error.h"

#include "tools/calibration/calibration_file.h"
#include "tools/calibration/calibrator.h"
#include "tools/calibration/report.h"

namespace ingot {
namespace {

// Each node's output is then a stored tensor, under a name that the calibration can use.
void prepare(Graph& graph) {
  optimize_graph(graph);
  separate_half_casts(graph);
  make_names_distinct(graph);
}

void require_same_layers(const Quantization& quantization, const std::vector<Graph>& plans,
                         const std::string& path) {
  bool has_layers = false;
  for (const Graph& plan : plans) {
    for (const Layer& layer : find_all_layers(plan.body)) {
      if (quantization.layers.contains(layer.output.name())) return;
      has_layers = true;
    }
  }
  if (!has_layers && quantization.layers.empty()) return;
  refuse("{} is of another model: it names none of this one's layers. Give --calibrate the samples",
         path);
}

}  // namespace

CalibrationResult quantize_plans(std::vector<Graph>& plans,
                                 const std::function<Graph(const Graph&)>& at_typical_sizes,
                                 const CompileOptions& options, Reporter& reporter) {
  const std::string& path = options.calibrate;
  const bool is_file = path.ends_with(".json");
  if (std::isfinite(options.max_error) && (path.empty() || is_file)) {
    refuse("--max-error is measured on samples; give --calibrate a folder of them");
  }
  if (is_quantized_already(plans.front())) {
    return {calibration_text({}), "The model is quantised already, and keeps its own scales"};
  }
  for (Graph& plan : plans) prepare(plan);

  Choices choices;
  std::string accuracy;
  size_t described = 0;
  if (is_file) {
    choices.quantization = read_calibration(path);
    require_same_layers(choices.quantization, plans, path);
  } else if (path.empty()) {
    for (const Graph& plan : plans) {
      choices.scale_rows(find_layers(plan.body),
                         "a convolution needs samples, which --calibrate gives");
      choices.scale_inner_rows(plan.body);
    }
  } else {
    std::vector<Graph> fixed = plans;
    for (Graph& plan : fixed) {
      if (ranged_dimensions(plan.body.parameters).empty()) continue;
      plan = at_typical_sizes(plan);
      prepare(plan);
    }
    const Samples samples = read_samples(path, fixed, reporter);
    described = samples.plan;
    std::tie(choices, accuracy) = calibrate(fixed[described], samples, options.max_error, reporter);
  }

  CalibrationResult result{calibration_text(choices.quantization),
                           describe_choices(plans[described], choices)};
  for (size_t plan = 0; plan < plans.size(); ++plan) {
    const size_t unnamed =
        std::ranges::count_if(find_all_layers(plans[plan].body), [&](const Layer& layer) {
          return !choices.quantization.layers.contains(layer.output.name());
        });
    if (unnamed == 0) continue;
    result.report +=
        fmt::format("\n  In plan {}, more stay float, because the calibrated shape lacks them: {}",
                    plan, unnamed);
  }
  if (!accuracy.empty()) result.report += "\n" + accuracy;
  reporter.progress("quantising", 0, 0);
  for (Graph& plan : plans) plan = quantize(plan, choices.quantization);
  return result;
}

Graph quantize_as_compiled(Graph graph, const std::string& folder) {
  if (is_quantized_already(graph)) return graph;
  prepare(graph);
  return quantize(graph, read_calibration(folder + "/" + kCalibrationFile));
}

}  // namespace ingot
