#pragma once

#include <map>
#include <string>

#include "codegen/artifact/compiled_model.h"

namespace ingot {

/// Writes the three files into `folder`, and `extra_files` (name to content) beside them. Equal
/// models give equal bytes. Throws UserError, and leaves the folder as it was, if it cannot.
void write_artifact(const CompiledModel& model, const std::string& folder,
                    const std::map<std::string, std::string>& extra_files = {});

}  // namespace ingot
