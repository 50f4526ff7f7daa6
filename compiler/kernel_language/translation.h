#pragma once

#include <string>
#include <string_view>

#include "frontend/importer.h"

namespace ingot {

inline bool is_kernel_file(const std::string& path) { return path.ends_with(".kernel"); }

/// The graph that a .kernel file's text defines. Throws UserError, with the line and column.
Graph translate_kernel_file(std::string_view text, const std::string& file,
                            const Bindings& bindings = {});

}  // namespace ingot
