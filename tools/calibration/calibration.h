#pragma once

#include <string>
#include <vector>

#include "graph/ir/graph.h"
#include "ingot/compiler.hpp"

// From a float model to an int8 one. Both functions take graphs as they were imported, and throw
// UserError on bad samples or a calibration of another model.
namespace ingot {

struct CalibrationResult {
  /// The content of calibration.json.
  std::string file;
  /// For the user: what is int8, and what that costs in accuracy.
  std::string report;
};

/// Quantises each of a model's `plans` as the options' `calibrate` and `max_error` say.
CalibrationResult quantize_plans(std::vector<Graph>& plans,
                                 const std::function<Graph(const Graph&)>& at_typical_sizes,
                                 const CompileOptions& options, Reporter& reporter);

/// The quantised graph that was compiled into `folder`, from the calibration.json there.
Graph quantize_as_compiled(Graph graph, const std::string& folder);

}  // namespace ingot
