#pragma once

#include <span>
#include <string>

#include "codegen/object/object_code.h"
#include "codegen/schedule/template.h"
#include "graph/tasks/program.h"

namespace ingot {

/// All that differs between kinds of device. It holds no state, and is safe on many threads at
/// once.
class Backend {
 public:
  virtual ~Backend() = default;

  /// What the three files call the device.
  virtual std::string device() const = 0;
  /// The back end that takes the tasks that no template here does. Null for the CPU's own.
  virtual const Backend* host() const = 0;
  virtual bool offers(Precision precision) const = 0;
  virtual bool offers(Listing listing) const = 0;

  // Its steps in the way of a model, in order. `arranger` is that of build_program().

  /// Whether a model of a half type is imported with each operator's result rounded to that type.
  virtual bool keeps_half_intermediates() const { return false; }
  /// The bytes that its integer contractions take as data. None if it has no such kernels.
  virtual std::optional<DType> byte_type(const Target& /*target*/) const { return std::nullopt; }
  /// Rewrites the graph after the passes that suit every target.
  virtual void adapt_graph(Graph& graph, const Target& target, Chooser& arranger) const = 0;
  /// Whether it has a kernel for `attention` that is better than separate ones.
  virtual bool attention_pays(const Attention& attention, const Target& target) const = 0;
  /// Adds to each task what its template cannot see for itself, and joins tasks that gain by it.
  virtual void adapt_tasks(Program& program, const Graph& graph, const Target& target,
                           const AlgorithmLimits& limits, Chooser& arranger) const = 0;
  /// The most special first.
  virtual std::span<const Template> templates() const = 0;
  /// `kernel` without the statements that its template planned for and the target lacks.
  virtual Kernel legalize(Kernel kernel, const Target& /*target*/) const { return kernel; }
  /// An object file that exports `kernel` as `symbol`.
  virtual ObjectCode build_object(const Kernel& kernel, const std::string& symbol,
                                  const Target& target, const Listings& listings) const = 0;
  /// What comes before the kernels' texts in a listing.
  virtual std::string preamble(Listing /*listing*/) const { return ""; }

  // For the tuner's estimates.

  /// How many work items run at once.
  virtual int64_t parallel_units(const Target& target) const = 0;
  /// How many vectors a thread can keep in registers.
  virtual int64_t vector_registers(const Target& target) const = 0;
};

}  // namespace ingot
