#pragma once

#include <array>
#include <functional>
#include <vector>

#include "tools/calibration/statistics.h"

namespace ingot {

/// One channel of a group of tensors, as the search for its range sees it.
struct Slot {
  /// Over each half of the samples.
  std::array<Distribution, 2> halves;
  /// What a unit of squared error in this channel adds to its readers' relative squared error.
  double importance = 0;
};

/// The bytes of a group of tensors: a step for each slot, and one zero point.
struct Grid {
  std::vector<double> steps;
  int zero_point = 0;
  /// For each slot, the mean squared error to expect on new samples, of rounding and clipping.
  std::vector<double> errors;
};

/// What rounding the readers' weights adds to their relative squared error, once those weights have
/// taken in these steps.
using WeightNoise = std::function<double(const std::vector<double>& steps)>;

/// The grid with the least error. Each candidate is fitted to one half of the samples and judged on
/// the other, so a channel that is seldom active does not get a range that only suits these.
Grid choose_grid(const std::vector<Slot>& slots, const WeightNoise& weight_noise);

}  // namespace ingot
