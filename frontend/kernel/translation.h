#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "frontend/common/inputs.h"
#include "graph/ir/graph.h"
#include "support/spelling.h"

namespace ingot {

inline bool is_kernel_file(const std::string& path) { return has_extension(path, ".kernel"); }

/// The names and types of the inputs that a .kernel file's text declares.
std::vector<Declaration> kernel_file_inputs(std::string_view text, const std::string& file);

/// The graph that a .kernel file's text defines. Throws UserError, with the line and column.
Graph translate_kernel_file(std::string_view text, const std::string& file,
                            const Bindings& bindings = {});

}  // namespace ingot
