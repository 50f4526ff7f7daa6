#pragma once

#include <memory>
#include <string>

#include "codegen/generate.h"
#include "graph/helpers.h"
#include "runtime/execution/executor.h"

namespace ingot {

struct GpuOptions {
  std::string target = "cuda -arch=sm_86";
  /// Answers every choice at random, if not 0.
  uint64_t schedule_seed = 0;
  /// Answers that hold whatever the seed, wherever they are an option.
  Schedule fixed;
  /// Changes each kernel before it is compiled.
  std::function<void(Kernel&)> tamper;
  /// Whether the toolkit's NVRTC must accept each kernel too.
  bool check_with_nvrtc = false;
};

/// A graph, compiled for the stand-in driver and loaded by the runtime.
class EmulatedModel {
 public:
  EmulatedModel(const Graph& graph, const GpuOptions& options = {});

  /// Each kernel's template and choices, a line each.
  std::string schedules() const;
  std::shared_ptr<const engine::Model> load(int64_t device = 0) const;
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;

 private:
  CompiledModel model_;
  std::string graph_;
  std::string library_;
  std::string parameters_;
};

IngotTensor view_of(const Tensor& tensor);

/// Whether `graph` gives the interpreter's outputs on seeded inputs, and uses a kernel whose
/// schedule has the text `expected_schedule`.
testing::AssertionResult emulates_correctly(const Graph& graph, const GpuOptions& options,
                                            const std::string& expected_schedule = "");

}  // namespace ingot
