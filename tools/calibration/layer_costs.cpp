#include "tools/calibration/layer_costs.h"

#include <algorithm>
#include <mutex>

#include "graph/precision/quantizer/quantize.h"
#include "support/error.h"
#include "support/parallel.h"

namespace ingot {
namespace {

// Each sample takes a whole run for each layer, so large models get fewer.
size_t affordable_runs(const std::vector<Layer>& layers) {
  constexpr double kMultiplyAdds = 1e12;
  constexpr double kMostRuns = 8;
  double each = 1;
  for (const Layer& layer : layers) {
    each += static_cast<double>(layer.multiply_adds) * layers.size();
  }
  return static_cast<size_t>(std::clamp(kMultiplyAdds / each, 1.0, kMostRuns));
}

void overwrite(const StridedFloats& to, const Tensor& from) {
  INGOT_CHECK(to.extents == from.extents());
  const int last = static_cast<int>(to.extents.size()) - 1;
  const float* next = from.data<float>();
  for_each_row(to, last, [&](int64_t offset) {
    for (int64_t i = 0; i < to.extents[last]; ++i) to.data[offset + i * to.strides[last]] = *next++;
  });
}

}  // namespace

std::vector<LayerCost> measure_layer_costs(const Graph& graph, const std::vector<Layer>& layers,
                                           const Quantization& quantization,
                                           const FloatModel& float_model,
                                           const std::vector<OutputPart>& parts,
                                           const SampleSet& samples, Reporter& reporter) {
  Graph alone = quantize_each_layer_alone(graph, quantization);
  std::vector<LayerCost> costs;
  for (const Layer& layer : layers) {
    if (std::ranges::count(alone.output_names, layer.output.name()) > 0) {
      costs.push_back({&layer, OutputErrors(parts)});
    }
  }
  if (costs.empty()) return costs;
  const HostModel each_alone(std::move(alone), Precision::Int8, "compiling each layer alone",
                             reporter);
  HostModel::Runner each_alone_runner(each_alone, 1);
  HostModel::Runner float_runner(float_model.compiled(), 1);

  constexpr size_t kMostWorkers = 8;
  const size_t workers = std::min<size_t>(available_cores(), kMostWorkers);
  const size_t run_count = std::min(samples.runs(), affordable_runs(layers));
  std::mutex progress_lock;
  size_t done = 0;
  for (size_t r = 0; r < run_count; ++r) {
    const Inputs inputs = samples.inputs(r * samples.runs() / run_count);
    const std::vector<Tensor> results = each_alone_runner.run(inputs);
    const std::vector<Tensor> wanted = float_runner.run(inputs);
    parallel_for_each(workers, [&](size_t worker) {
      HostModel::Runner runner(float_model.compiled(), 1);
      for (size_t i = worker; i < costs.size(); i += workers) {
        const auto replace = [&](const std::string& name, const StridedFloats& value) {
          if (name == costs[i].layer->output.name()) overwrite(value, results[i]);
        };
        costs[i].errors.add(runner.run(inputs, replace), wanted);
        const std::lock_guard lock(progress_lock);
        reporter.progress("weighing each layer's error", ++done, run_count * costs.size());
      }
    });
  }
  std::ranges::stable_sort(costs, std::greater(),
                           [](const LayerCost& cost) { return cost.errors.worst(); });
  return costs;
}

}  // namespace ingot
