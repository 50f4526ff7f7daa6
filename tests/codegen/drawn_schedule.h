#pragma once

#include <algorithm>

#include "codegen/lower_task.h"
#include "graph/helpers.h"

namespace ingot {

/// The answers of `fixed` wherever they are an option. Other choices are left to `dice`, or keep
/// their defaults if that is null.
inline Schedule draw_schedule(const Task& task, const Target& target, const AlgorithmLimits& limits,
                              const Schedule& fixed, Dice* dice) {
  Chooser chooser([&](const Choice& choice) {
    const auto answer = fixed.find(choice.name);
    if (answer != fixed.end() &&
        std::count(choice.options.begin(), choice.options.end(), answer->second) > 0) {
      return answer->second;
    }
    return dice != nullptr ? dice->pick(choice.options) : choice.preferred;
  });
  lower_task(task, target, limits, chooser);
  return chooser.answers();
}

}  // namespace ingot
