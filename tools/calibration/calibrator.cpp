#include "tools/calibration/calibrator.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "graph/precision/quantizer/quantize.h"
#include "tools/calibration/report.h"

namespace ingot {
namespace {

constexpr const char* kAsked = "--max-error asks for it";

class Calibrator {
 public:
  Calibrator(const Graph& graph, const Samples& samples, Reporter& reporter)
      : graph_(graph),
        samples_(samples),
        reporter_(reporter),
        judged_(samples.held_out.size() > 0 ? samples.held_out : samples.fitted),
        layers_(find_layers(graph.body)),
        groups_(graph.body, layers_),
        parts_(find_output_parts(graph)),
        float_model_(graph, groups_, reporter) {}

  std::pair<Choices, std::string> run(double max_error) {
    const Statistics statistics = float_model_.watch(samples_.fitted, reporter_);
    reporter_.progress("choosing ranges", 0, 0);
    choices_ = choose_from_statistics(graph_.body, layers_, groups_, statistics);
    choices_.scale_inner_rows(graph_.body);
    costs_ = measure_layer_costs(graph_, layers_, choices_.quantization, float_model_, parts_,
                                 samples_.fitted, reporter_);
    OutputErrors errors = measure_errors();
    while (errors.worst() > max_error && !costs_.empty()) {
      keep_costliest_in_float(errors, max_error);
      errors = measure_errors();
    }
    if (errors.worst() > max_error) {
      // Their costs are unknown, so they go last. Then all is float, and nothing differs.
      for (const Layer& layer : find_inner_layers(graph_.body)) choices_.keep_float(layer, kAsked);
      errors = measure_errors();
    }
    std::string report = describe_errors(parts_, errors, samples_.held_out.size());
    if (!costs_.empty()) report += "\n" + describe_costs(parts_, costs_);
    return {std::move(choices_), std::move(report)};
  }

 private:
  OutputErrors measure_errors() const {
    OutputErrors errors(parts_);
    const auto is_float = [](const auto& layer) { return layer.second.mode == LayerMode::Float; };
    if (std::ranges::all_of(choices_.quantization.layers, is_float)) return errors;
    const HostModel model(quantize(graph_, choices_.quantization), Precision::Int8,
                          "compiling the int8 model", reporter_);
    HostModel::Runner runner(model, 1);
    HostModel::Runner float_runner(float_model_.compiled(), 1);
    for (size_t run = 0; run < judged_.runs(); ++run) {
      const Inputs inputs = judged_.inputs(run);
      errors.add(runner.run(inputs), float_runner.run(inputs));
      reporter_.progress("measuring the error", run + 1, judged_.runs());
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
      choices_.keep_float(*costliest->layer, kAsked);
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
  const SampleSet& judged_;
  const std::vector<Layer> layers_;
  const TensorGroups groups_;
  const std::vector<OutputPart> parts_;
  const FloatModel float_model_;
  Choices choices_;
  /// Of the layers that are int8.
  std::vector<LayerCost> costs_;
};

}  // namespace

std::pair<Choices, std::string> calibrate(const Graph& graph, const Samples& samples,
                                          double max_error, Reporter& reporter) {
  return Calibrator(graph, samples, reporter).run(max_error);
}

}  // namespace ingot
