#include "tools/calibration/ranges.h"

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

// How far each channel's step follows its own range: 0 is one step for all, 1 a step for each.
constexpr auto kStrengths = std::to_array({0.0, 0.5, 0.75, 1.0});
// Steps that differ cost a multiplication where the tensor is written, so they must earn it.
constexpr double kLeastGainOfEqualising = 1.15;
constexpr double kLargestFactor = 32;
constexpr auto kZeroPoints =
    std::to_array({0,  1,   2,   3,   4,   6,   8,   11,  16,  22,  32,  45, 64,
                   90, 110, 128, 145, 165, 191, 223, 239, 247, 251, 254, 255});
// The range, as a share of the one that would just hold the samples.
constexpr auto kSpans =
    std::to_array({0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.87, 1.0, 1.15, 1.35, 1.6});

double clipping_error(const std::vector<Distribution::Bin>& bins, double limit) {
  double error = 0;
  for (const Distribution::Bin& bin : bins) {
    if (bin.magnitude <= limit) break;
    error += bin.count * (bin.magnitude - limit) * (bin.magnitude - limit);
  }
  return error;
}

double mean_error(const Distribution& numbers, double step, int zero_point) {
  if (numbers.count == 0) return 0;
  return (numbers.nonzero * step * step / 12 +
          clipping_error(numbers.positive, step * (UINT8_MAX - zero_point)) +
          clipping_error(numbers.negative, step * zero_point)) /
         numbers.count;
}

struct Extremes {
  double low;
  double high;
};

// The steps that would just hold `extremes` at full strength.
std::vector<double> steps_for(const std::vector<Extremes>& extremes, int zero_point,
                              double strength) {
  std::vector<double> steps;
  for (const auto [low, high] : extremes) {
    steps.push_back(std::max(zero_point > 0 ? -low / zero_point : 0,
                             zero_point < UINT8_MAX ? high / (UINT8_MAX - zero_point) : 0));
  }
  const double largest = std::ranges::max(steps);
  for (double& step : steps) {
    if (largest == 0) {
      step = 1.0 / UINT8_MAX;
    } else {
      step = largest * std::max(std::pow(step / largest, strength), 1 / kLargestFactor);
    }
  }
  return steps;
}

class GridSearch {
 public:
  explicit GridSearch(const std::vector<Slot>& slots) : slots_(slots) {
    for (const Slot& slot : slots) {
      const auto& [first, second] = slot.halves;
      halves_[0].push_back({first.low, first.high});
      halves_[1].push_back({second.low, second.high});
      all_.push_back({std::min(first.low, second.low), std::max(first.high, second.high)});
    }
  }

  Grid best_at(double strength) const {
    const bool has_negatives = std::ranges::any_of(all_, [](Extremes e) { return e.low < 0; });
    Grid best;
    double best_span = 1;
    double least = INFINITY;
    std::vector<double> errors(slots_.size());
    for (const int zero_point : kZeroPoints) {
      const std::array steps = {steps_for(halves_[0], zero_point, strength),
                                steps_for(halves_[1], zero_point, strength)};
      for (const double span : kSpans) {
        for (size_t i = 0; i < slots_.size(); ++i) {
          errors[i] = (mean_error(slots_[i].halves[1], span * steps[0][i], zero_point) +
                       mean_error(slots_[i].halves[0], span * steps[1][i], zero_point)) /
                      2;
        }
        if (cost_of(errors) < least) {
          least = cost_of(errors);
          best = {{}, zero_point, errors};
          best_span = span;
        }
      }
      if (!has_negatives) break;
    }
    best.steps = steps_for(all_, best.zero_point, strength);
    for (double& step : best.steps) step *= least > 0 ? best_span : 1;
    return best;
  }

  double cost_of(const std::vector<double>& errors) const {
    double cost = 0;
    for (size_t i = 0; i < slots_.size(); ++i) cost += slots_[i].importance * errors[i];
    return cost;
  }

 private:
  const std::vector<Slot>& slots_;
  std::array<std::vector<Extremes>, 2> halves_;
  std::vector<Extremes> all_;
};

}  // namespace

Grid choose_grid(const std::vector<Slot>& slots, const WeightNoise& weight_noise) {
  const GridSearch search(slots);
  if (slots.size() == 1) return search.best_at(0);
  Grid best;
  double least = INFINITY;
  for (const double strength : kStrengths) {
    Grid grid = search.best_at(strength);
    const double cost = (search.cost_of(grid.errors) + weight_noise(grid.steps)) *
                        (strength > 0 ? kLeastGainOfEqualising : 1);
    if (cost < least || strength == 0) {
      least = cost;
      best = std::move(grid);
    }
  }
  return best;
}

}  // namespace ingot
