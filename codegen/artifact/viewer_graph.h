#pragma once

#include <string>
#include <vector>

#include "codegen/artifact/compiled_model.h"

namespace ingot {

/// A plan as the flat graph that viewers of TVM's format draw. The bodies of branches and loops
/// are inlined, and a tensor that is written in pieces is an edge from each writer.
struct ViewerGraph {
  struct Edge {
    size_t node = 0;
    size_t output = 0;
  };
  struct Output {
    DType dtype = DType::Float32;
    Extents extents;
  };
  struct Node {
    std::string name;
    /// Empty for an input or a parameter.
    std::string function;
    std::vector<Edge> inputs;
    std::vector<Output> outputs;
  };

  std::vector<Node> nodes;
  std::vector<Edge> heads;
};

/// Of the model's first plan.
ViewerGraph viewer_graph(const CompiledModel& model,
                         const std::vector<std::string>& parameter_names);

}  // namespace ingot
