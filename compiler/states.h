#pragma once

#include <map>
#include <string>

#include "frontend/onnx/importer.h"
#include "graph/ir/graph.h"

namespace ingot {

/// Makes states, as graph/tasks/states.h has them, of the pairs that ModelSource::states names.
void keep_states(Graph& graph, const std::map<std::string, std::string>& patterns);

/// The patterns that pair the outputs of `model` with its inputs, where their names make it plain.
std::map<std::string, std::string> suggest_states(const ModelSummary& model);

}  // namespace ingot
