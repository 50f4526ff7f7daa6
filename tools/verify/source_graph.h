#pragma once

#include <string>
#include <vector>

#include "graph/ir/graph.h"
#include "ingot/compiler.hpp"
#include "runtime/loading/manifest.h"

namespace ingot {

std::vector<std::string> names_of(const std::vector<engine::Port>& ports);

/// The unoptimised graph of `model`, with the input shapes and image formats of a compiled plan.
/// Throws UserError if their inputs or outputs differ.
Graph import_for(const engine::Manifest& manifest, const engine::Plan& plan, ModelSource model,
                 Reporter& reporter);

/// Whether `graph` quantises a value, or rounds one to 16 bits other than as an output.
bool rounds_to_narrow_types(const Graph& graph);

}  // namespace ingot
