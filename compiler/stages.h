#pragma once

#include <functional>
#include <vector>

#include "codegen/backends.h"
#include "compiler/options.h"
#include "frontend/onnx/importer.h"
#include "ingot/compiler.hpp"
#include "tuner/database/catalog.h"

// The steps from a model's file to its tasks, which all commands share.
namespace ingot {

/// Sees the inputs that a model declares, before any is fixed, and may refuse them.
using InputCheck = std::function<void(const std::vector<Declaration>&)>;

/// One graph for each set of input shapes, as the model defines it. Any `exact_shapes` take the
/// place of the model's lists and ranges.
std::vector<Graph> import_graphs(const ModelSource& model, const Backend& backend,
                                 Reporter& reporter, const InputCheck& check = {},
                                 const ShapeSet& exact_shapes = {});

/// Gives `model` the bounds and states that a compiled model's metadata records.
void restore_recorded_options(const std::vector<std::pair<std::string, std::string>>& metadata,
                              ModelSource& model);

/// A model at the precision that was asked for. It serves every level of the target.
struct PreparedModel {
  std::vector<Graph> graphs;
  /// What goes beside the three files, by name.
  std::map<std::string, std::string> files;
  /// What the user is told at the end. May be empty.
  std::string report;
};

/// Imports the model, and quantises it if the options say so.
PreparedModel prepare_model(const ModelSource& model, const CompileOptions& options,
                            Reporter& reporter);

/// Optimises the graphs and fuses them into tasks. It refers to all its arguments.
ProgramBuilder program_builder(const std::vector<Graph>& graphs, const Target& target,
                               const AlgorithmLimits& limits, Reporter& reporter);
/// Does so in the arrangement that `catalog` has for them.
std::vector<Program> build_programs(const std::vector<Graph>& graphs, const Target& target,
                                    const AlgorithmLimits& limits, Reporter& reporter,
                                    const Catalog& catalog);

/// The rest of compile(). `path` is the model's file.
void compile_prepared(const PreparedModel& model, const std::string& path,
                      const std::string& folder, const CompileOptions& options, Reporter& reporter);

}  // namespace ingot
