#pragma once

#include <string>
#include <vector>

#include "codegen/artifact/compiled_model.h"
#include "codegen/target/target.h"
#include "graph/tasks/program.h"
#include "ingot/compiler.hpp"

// What a user should hear about a model that does compile.
namespace ingot {

/// Names each heavy task that gets the generic kernel where a register tile would be far faster.
void note_slow_kernels(const std::vector<Program>& programs, Reporter& reporter);

/// Says so if the compiled weights and code are over twice the size of the model at `path`.
void note_growth(const CompiledModel& compiled, const std::string& path, Reporter& reporter);

/// Names the levels that cannot give the `precision` bf16.
void note_missing_bfloat16(const std::vector<Target>& levels, const std::string& precision,
                           Reporter& reporter);

}  // namespace ingot
