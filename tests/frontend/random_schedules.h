#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/generate.h"
#include "codegen/schedule/chooser.h"
#include "codegen/target/target.h"
#include "tools/session.h"

namespace ingot {

/// An instruction set that this machine runs, and a thread count.
Target random_processor(uint64_t seed);

/// With schedules that follow from `seed`.
CompiledModel compile_at_random(const ModelSource& model, const Target& target, uint64_t seed,
                                const AlgorithmLimits& limits);

/// The outputs of the model in `folder`. Throws InternalError unless they are the same, bit for
/// bit, at another thread count and in an arena full of NaNs.
std::vector<Tensor> run_repeatedly(const std::string& folder, const InputFiles& inputs,
                                   uint64_t seed);

}  // namespace ingot
