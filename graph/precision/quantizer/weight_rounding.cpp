#include "graph/precision/quantizer/weight_rounding.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

namespace ingot {
namespace {

constexpr double kLargestStep = 127;

// The taps of one channel see neighbouring pixels, which are much alike, so their errors add up
// unless they cancel. This rounds those taps the other way that lose least by it, until the errors
// sum to at most half a step.
void round_taps(std::span<const double> wanted, std::span<int8_t> steps) {
  double excess = 0;
  for (size_t k = 0; k < wanted.size(); ++k) {
    steps[k] = static_cast<int8_t>(std::rint(wanted[k]));
    excess += steps[k] - wanted[k];
  }
  for (auto flips = static_cast<int>(std::rint(std::abs(excess))); flips > 0; --flips) {
    const int direction = excess > 0 ? 1 : -1;
    const auto overshoot = [&](size_t k) { return direction * (steps[k] - wanted[k]); };
    size_t worst = 0;
    for (size_t k = 1; k < wanted.size(); ++k) {
      if (overshoot(k) > overshoot(worst)) worst = k;
    }
    steps[worst] = static_cast<int8_t>(steps[worst] - direction);
  }
}

}  // namespace

RoundedWeights round_weights(const WeightMatrix& matrix, const std::vector<DataChannel>& channels) {
  // A longer run of taps spans pixels that have little in common.
  constexpr int64_t kMostTaps = 64;
  RoundedWeights result{Tensor(DType::Int8, matrix.values.extents())};
  std::vector<double> wanted(matrix.depth);
  for (int64_t column = 0; column < matrix.columns; ++column) {
    const int64_t* channel = matrix.channels_of(column);
    const auto data = [&](int64_t k) { return channels[channels.size() > 1 ? channel[k] : 0]; };
    double largest = 0;
    for (int64_t k = 0; k < matrix.depth; ++k) {
      wanted[k] = matrix.row(column)[k] / double{data(k).factor};
      largest = std::max(largest, std::abs(wanted[k]));
    }
    const double scale =
        std::max(static_cast<float>(largest / kLargestStep), std::numeric_limits<float>::min());
    for (double& weight : wanted) weight = std::clamp(weight / scale, -kLargestStep, kLargestStep);

    int8_t* steps = result.steps.data<int8_t>() + column * matrix.depth;
    for (int64_t first = 0, end = 0; first < matrix.depth; first = end) {
      while (end < std::min(matrix.depth, first + kMostTaps) && channel[end] == channel[first])
        ++end;
      round_taps({&wanted[first], static_cast<size_t>(end - first)}, {steps + first, steps + end});
    }
    double mean_error = 0;
    for (int64_t k = 0; k < matrix.depth; ++k) {
      mean_error += (wanted[k] - steps[k]) * data(k).factor * data(k).mean;
    }
    result.scales.push_back(scale);
    result.mean_errors.push_back(mean_error * scale);
  }
  return result;
}

bool is_finite(const WeightMatrix& matrix) {
  return std::all_of(matrix.row(0), matrix.row(matrix.columns),
                     [](float weight) { return std::isfinite(weight); });
}

}  // namespace ingot
