#include "tools/calibration/calibration.h"

#include <algorithm>
#include <cmath>

#include "graph/pipeline.h"
#include "graph/precision/quantizer/quantize.h"
#include "support/error.h"
#include "support/files.h"
#include "support/parallel.h"
#include "tools/calibration/calibration_file.h"
#include "tools/calibration/report.h"

namespace ingot {
namespace {

// Each node's output is then a stored tensor, under a name that the calibration can use.
void prepare(Graph& graph) {
  optimize_graph(graph);
  make_names_distinct(graph);
}

/// Which runs of the samples the ranges are fitted to, and which only judge the result.
struct Split {
  explicit Split(size_t runs) {
    constexpr size_t kOneIn = 6;
    constexpr size_t kMostHeldOut = 32;
    const size_t period = std::min(runs, std::max(kOneIn, runs / kMostHeldOut));
    for (size_t run = 0; run < runs; ++run) {
      (runs > 1 && run % period == period - 1 ? held_out : fitted).push_back(run);
    }
  }

  const std::vector<size_t>& judged() const { return held_out.empty() ? fitted : held_out; }
  std::string describe_judged() const {
    if (held_out.empty()) return "the only sample, which also set the ranges";
    return fmt::format("{} held-out sample{}", held_out.size(), held_out.size() > 1 ? "s" : "");
  }

  std::vector<size_t> fitted;
  std::vector<size_t> held_out;
};

class Calibrator {
 public:
  Calibrator(const Graph& graph, const Samples& samples, Reporter& reporter)
      : graph_(graph),
        samples_(samples),
        reporter_(reporter),
        split_(samples.runs()),
        layers_(find_layers(graph.body)),
        groups_(graph.body, layers_),
        parts_(find_output_parts(graph)),
        float_model_(graph, groups_, reporter) {}

  /// Returns the choices, and the report of their errors.
  std::pair<Choices, std::string> run(double max_error) {
    const Statistics statistics = float_model_.watch(samples_, split_.fitted, reporter_);
    reporter_.progress("choosing ranges", 0, 0);
    choices_ = choose_from_statistics(graph_.body, layers_, groups_, statistics);
    costs_ = measure_layer_costs(graph_, layers_, choices_.quantization, float_model_, parts_,
                                 samples_, split_.fitted, reporter_);
    OutputErrors errors = measure_errors();
    while (errors.worst() > max_error && !costs_.empty()) {
      keep_costliest_in_float(errors, max_error);
      errors = measure_errors();
    }
    std::string report = describe_errors(parts_, errors, split_.describe_judged());
    if (!costs_.empty()) report += "\n" + describe_costs(parts_, costs_);
    return {std::move(choices_), std::move(report)};
  }

 private:
  OutputErrors measure_errors() const {
    OutputErrors errors(parts_);
    if (costs_.empty()) return errors;
    const HostModel model(quantize(graph_, choices_.quantization), Precision::Int8,
                          "compiling the int8 model", reporter_);
    HostModel::Runner runner(model, 1);
    HostModel::Runner float_runner(float_model_.compiled(), 1);
    for (size_t done = 0; const size_t run : split_.judged()) {
      const Inputs inputs = samples_.inputs(run);
      errors.add(runner.run(inputs), float_runner.run(inputs));
      reporter_.progress("measuring the error", ++done, split_.judged().size());
    }
    return errors;
  }

  // As many layers as should bring each part within `max_error`, if their squared errors add up.
  void keep_costliest_in_float(const OutputErrors& errors, double max_error) {
    const auto total_of = [&](size_t part) {
      double total = 0;
      for (const LayerCost& cost : costs_) total += std::pow(cost.errors.of(part), 2);
      return total;
    };
    // Aiming a little lower saves rounds, each of which compiles the model.
    constexpr double kMargin = 0.95;
    std::vector<double> allowed;
    for (size_t part = 0; part < parts_.size(); ++part) {
      const double share = std::pow(kMargin * max_error / errors.of(part), 2);
      allowed.push_back(errors.of(part) > max_error ? total_of(part) * share : INFINITY);
    }
    const auto keep_costliest_for = [&](size_t part) {
      const auto costliest = std::ranges::max_element(
          costs_, {}, [&](const LayerCost& cost) { return cost.errors.of(part); });
      choices_.keep_float(*costliest->layer, "--max-error asks for it");
      costs_.erase(costliest);
    };
    keep_costliest_for(errors.worst_part());
    for (size_t part = 0; part < parts_.size(); ++part) {
      while (total_of(part) > allowed[part]) keep_costliest_for(part);
    }
  }

  const Graph& graph_;
  const Samples& samples_;
  Reporter& reporter_;
  const Split split_;
  const std::vector<Layer> layers_;
  const TensorGroups groups_;
  const std::vector<OutputPart> parts_;
  const FloatModel float_model_;
  Choices choices_;
  /// Of the layers that are int8.
  std::vector<LayerCost> costs_;
};

void require_same_layers(const Quantization& quantization, const std::vector<Graph>& plans,
                         const std::string& path) {
  bool has_layers = false;
  for (const Graph& plan : plans) {
    for (const Layer& layer : find_layers(plan.body)) {
      if (quantization.layers.contains(layer.output.name())) return;
      has_layers = true;
    }
  }
  if (!has_layers && quantization.layers.empty()) return;
  refuse("{} is of another model: it names none of this one's layers. Give --calibrate the samples",
         path);
}

}  // namespace

CalibrationResult quantize_plans(std::vector<Graph>& plans, const CompileOptions& options,
                                 Reporter& reporter) {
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
    std::vector<Layer> layers;
    for (const Graph& plan : plans) {
      for (Layer& layer : find_layers(plan.body)) {
        const auto has_name = [&](const Layer& seen) {
          return seen.output.name() == layer.output.name();
        };
        if (std::ranges::none_of(layers, has_name)) layers.push_back(std::move(layer));
      }
    }
    choices = choose_without_samples(layers);
  } else {
    const Samples samples(path, plans, reporter);
    described = samples.plan();
    std::tie(choices, accuracy) =
        Calibrator(plans[described], samples, reporter).run(options.max_error);
  }

  CalibrationResult result{calibration_text(choices.quantization),
                           describe_choices(plans[described], choices)};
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
