#include "tools/calibration/float_model.h"

#include <algorithm>
#include <mutex>

#include "support/parallel.h"

namespace ingot {

FloatModel::FloatModel(const Graph& graph, const TensorGroups& groups, Reporter& reporter) {
  std::unordered_map<Value, std::vector<float>> byte_steps;
  for (const Value& input : graph.body.parameters) byte_steps[input] = {1.0F / UINT8_MAX, 1.0F};
  for (const Node& node : graph.body.nodes) {
    if (const auto frame = match_frame_conversion(node)) byte_steps[node.output()] = {frame->step};
  }
  std::unordered_set<Value> always_stored;
  for (const Layer& layer : find_layers(graph.body)) always_stored.insert(layer.output);

  Graph probed = graph;
  for (const TensorGroup& group : groups.groups) {
    for (const Value& source : group.sources) {
      const int dimension = groups.members.at(source).channel_dimension.value_or(source.rank() - 1);
      Watched& watched = watched_.emplace_back(Watched{source, {dimension, byte_steps[source]}});
      if (always_stored.contains(source)) continue;
      watched.output = probed.body.results.size();
      probed.body.results.push_back(source);
      probed.output_names.push_back("watched " + source.name());
    }
  }
  compiled_.emplace(std::move(probed), Precision::Float32, "compiling the float model", reporter);
}

Statistics FloatModel::watch(const SampleSet& samples, Reporter& reporter) const {
  Statistics statistics;
  std::mutex progress_lock;
  size_t done = 0;
  const size_t halves = std::min(statistics.size(), samples.runs());
  parallel_for_each(halves, [&](size_t half) {
    std::vector<Watched> all = watched_;
    std::unordered_map<std::string, TensorWatcher*> by_name;
    for (Watched& watched : all) {
      if (!watched.output) by_name[watched.value.name()] = &watched.watcher;
    }
    const auto visit = [&](const std::string& name, const StridedFloats& tensor) {
      if (const auto found = by_name.find(name); found != by_name.end()) found->second->add(tensor);
    };
    HostModel::Runner runner(*compiled_, std::max(available_cores() / 2, 1));
    for (size_t i = half; i < samples.runs(); i += halves) {
      const std::vector<Tensor> outputs = runner.run(samples.inputs(i), visit);
      for (Watched& watched : all) {
        if (watched.output) watched.watcher.add(StridedFloats::of(outputs[*watched.output]));
      }
      const std::lock_guard lock(progress_lock);
      reporter.progress("calibrating", ++done, samples.runs());
    }
    for (const Watched& watched : all)
      statistics[half][watched.value] = watched.watcher.statistics();
  });
  if (halves == 1) statistics[1] = statistics[0];
  return statistics;
}

}  // namespace ingot
