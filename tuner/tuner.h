#pragma once

#include <optional>

#include "tuner/whole_model.h"

namespace ingot {

struct TuningResult {
  TuningStatus status;
  /// What was tuned.
  std::vector<Program> programs;
  /// None if nothing beat the defaults, or the whole model could not be timed.
  std::optional<ModelComparison> comparison;
  /// The model with the best schedules, if the settings announced its compilation.
  std::optional<CompiledModel> model;
};

/// Tunes the model's arrangement and then its tasks, into the settings' database. `compilation` is
/// for the result's model. Throws UserError, also when interrupted; every finished trial is in the
/// database by then.
TuningResult tune_model(const ProgramBuilder& build, const TuningSettings& settings,
                        TuningObserver& observer, const GenerateOptions& compilation = {});

}  // namespace ingot
