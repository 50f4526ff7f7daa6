#pragma once

#include <optional>
#include <vector>

#include "graph/precision/quantizer/tensor_groups.h"
#include "tools/calibration/statistics.h"

namespace ingot {

/// The model as it is, compiled so that every tensor that could be rounded can be seen.
class FloatModel {
 public:
  FloatModel(const Graph& graph, const TensorGroups& groups, Reporter& reporter);

  /// Its first outputs are the model's own.
  const HostModel& compiled() const { return *compiled_; }

  /// Of each source of the groups, over the samples.
  Statistics watch(const SampleSet& samples, Reporter& reporter) const;

 private:
  struct Watched {
    Value value;
    TensorWatcher watcher;
    /// Which output it is, unless it is seen as its kernel writes it.
    std::optional<size_t> output;
  };

  std::vector<Watched> watched_;
  std::optional<HostModel> compiled_;
};

}  // namespace ingot
