#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/generate.h"
#include "ingot/compiler.hpp"

// What the user's options mean. Every function throws UserError on a bad one.
namespace ingot {

/// This machine's first GPU. Throws UserError, which ends with `remedy`, if it has none.
Gpu probe_gpu(const std::string& remedy);

/// The levels that the options ask for, the least demanding first. Usually one. A level without
/// bfloat16 instructions has the precision float32 in place of that.
std::vector<Target> levels_of(const CompileOptions& options, bool is_quantized = false);
/// The level that a processor with `features` would load, or the first if it can run none.
Target best_level(const std::vector<Target>& levels, const std::vector<std::string>& features);
/// The level that this machine would load.
Target target_of(const CompileOptions& options);
AlgorithmLimits limits_of(const CompileOptions& options);
/// With the limits and the listings. Those are added to `listings`, by file name.
GenerateOptions generate_options_of(const CompileOptions& options,
                                    std::map<std::string, std::string>& listings);

/// Looks at all of them, so that a bad one is found before any long work.
void check_options(const CompileOptions& options);
void require_writable(const std::string& folder);

}  // namespace ingot
