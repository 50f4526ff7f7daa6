#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "codegen/target/target.h"
#include "graph/ir/graph.h"
#include "ingot/compiler.hpp"
#include "runtime/execution/executor.h"

namespace ingot {

/// Pairs of an input's name and its file. The name may be empty if the model has one input.
using InputFiles = std::vector<std::pair<std::string, std::string>>;

DType dtype_of(const engine::View& view);

/// A compiled model, loaded by the runtime and fed with the compiler's tensors.
class Session {
 public:
  /// 0 threads means the runtime's default, and no level the best that this machine can run.
  Session(const std::string& folder, int threads, const std::string& level = "");

  const engine::Manifest& manifest() const { return executor_.model().manifest(); }
  engine::Executor& executor() { return executor_; }

  void read_inputs(const InputFiles& files, Reporter& reporter);
  /// Takes each input from `tensors`, by name, as if it came from a file.
  void set_inputs(const std::map<std::string, Tensor>& tensors);
  /// By name, the sizes that invented inputs get along dimensions with a range. The others get
  /// their typical ones.
  void set_sizes(std::map<std::string, int64_t> sizes) { sizes_ = std::move(sizes); }
  const std::map<std::string, int64_t>& sizes() const { return sizes_; }
  /// Makes the named input take this shape when it is invented.
  void set_shape(const std::string& name, const Extents& shape);
  /// For each dimension of a fitting plan, the size that the above or a file gives it, or -1.
  std::vector<int64_t> decided_dimensions(size_t plan) const;
  /// Such as "x=1x3 y=3".
  std::string shapes_text() const;

  /// The plans that the inputs from files, and those sizes and shapes, allow. Never none.
  std::vector<size_t> fitting_plans() const;
  /// Gives seeded random values to the inputs that came from no file, at their shapes in `plan`,
  /// or else in the first plan that fits.
  /// With the model's `graph`, integers have as wide a range as it allows, and without, 0 or 1.
  void invent_inputs(std::optional<size_t> plan = {}, const Graph* graph = nullptr);

  const std::vector<Tensor>& inputs() const { return inputs_; }
  /// Copies of the latest run's.
  std::vector<Tensor> outputs() const;

 private:
  size_t input_named(const std::string& name) const;
  void bind(size_t index, Tensor tensor);
  /// None if `plan` does not fit.
  std::optional<std::vector<int64_t>> match(const engine::Plan& plan) const;

  engine::Executor executor_;
  std::vector<Tensor> inputs_;
  std::vector<bool> from_file_;
  std::map<size_t, Extents> shapes_;
  std::map<std::string, int64_t> sizes_;
};

/// What the loaded level was compiled for.
Target compiled_target(const engine::Manifest& manifest);

}  // namespace ingot
