#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "codegen/artifact/writer.h"
#include "codegen/target/target.h"
#include "runtime/execution/executor.h"
#include "tools/calibration/samples.h"

namespace ingot {

/// Float32 elements that someone else owns, as they lie in memory.
struct StridedFloats {
  float* data;
  Extents extents;
  Extents strides;

  static StridedFloats of(const Tensor& tensor);
};

/// Calls `visit` with the offset of each element whose index in the dimension `inner` is 0.
void for_each_row(const StridedFloats& tensor, int inner,
                  const std::function<void(int64_t)>& visit);

/// Sees each float32 value that a kernel has just written, by name, and may change it.
using ValueVisitor = std::function<void(const std::string&, const StridedFloats&)>;

/// A graph, compiled in memory for the machine that the compiler runs on, whatever the target is.
class HostModel {
 public:
  /// Reports its progress as `activity`.
  HostModel(Graph graph, Precision precision, const std::string& activity, Reporter& reporter);

  /// The memory and threads for one run at a time. It must not outlive the model.
  class Runner {
   public:
    Runner(const HostModel& model, int threads) : executor_(model.model_, threads) {}
    /// The outputs, which the next run overwrites.
    std::vector<Tensor> run(const Inputs& inputs, const ValueVisitor& visit = {});

   private:
    engine::Executor executor_;
  };

 private:
  Artifact files_;
  std::shared_ptr<const engine::Model> model_;
};

}  // namespace ingot
