#pragma once

#include <map>
#include <string>

#include "codegen/artifact/compiled_model.h"

// A model as its three files. Equal models give equal bytes.
namespace ingot {

/// Writes them into `folder`, and `extra_files` (name to content) beside them. Only one weight at a
/// time is in memory. Throws UserError, and leaves the folder as it was, if it cannot.
void write_artifact(const CompiledModel& model, const std::string& folder,
                    const std::map<std::string, std::string>& extra_files = {});

/// Their content, all in memory.
struct Artifact {
  explicit Artifact(const CompiledModel& model);

  std::string graph;
  std::string library;
  std::string parameters;
};

}  // namespace ingot
