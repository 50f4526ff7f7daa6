#pragma once

#include <functional>
#include <vector>

#include "codegen/backends.h"
#include "compiler/options.h"
#include "frontend/onnx/importer.h"
#include "ingot/compiler.hpp"

// The steps from a model's file to its tasks, which all commands share.
namespace ingot {

/// Sees the inputs that a model declares, before any is fixed, and may refuse them.
using InputCheck = std::function<void(const std::vector<Declaration>&)>;

/// One graph for each set of input shapes, as the model defines it.
std::vector<Graph> import_graphs(const ModelSource& model, const Backend& backend,
                                 Reporter& reporter, const InputCheck& check = {});

/// Those graphs, optimised and fused into tasks.
std::vector<Program> build_programs(const ModelSource& model, const Target& target,
                                    const AlgorithmLimits& limits, Reporter& reporter);

}  // namespace ingot
