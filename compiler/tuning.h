#pragma once

#include "ingot/compiler.hpp"
#include "tuner/tuner.h"

namespace ingot {

/// As the public tune(), with all that the tuner can tell.
TuningResult tune(const ModelSource& model, const CompileOptions& options,
                  const TuneOptions& tuning, Reporter& reporter, TuningObserver& observer);

/// Whether the options leave the target to be taken from this machine.
bool is_native(const CompileOptions& options);

}  // namespace ingot
