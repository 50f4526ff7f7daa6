#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "tools/calibration/host_model.h"

namespace ingot {

/// How some numbers are spread.
struct Distribution {
  struct Bin {
    float magnitude;
    float count;
  };

  void merge(const Distribution& other);
  double mean() const { return count > 0 ? sum / count : 0; }
  double variance() const;

  /// They include zero.
  float low = 0;
  float high = 0;
  double count = 0;
  double sum = 0;
  double sum_of_squares = 0;
  /// How many are not zero, or next to it.
  double nonzero = 0;
  /// Histograms, with the largest magnitudes first.
  std::vector<Bin> positive;
  std::vector<Bin> negative;
};

/// What one tensor held over some samples.
struct TensorStatistics {
  /// Along the dimension that it was watched by. None if it was never seen.
  std::vector<Distribution> channels;
  /// The mean square of the range that one element from each channel spans.
  double row_range_squared = 0;
  /// Where every element is a byte times one number, as in a photo: that number.
  std::optional<float> byte_step;
};

/// Gathers the statistics of one tensor, in one pass and without knowing its range.
class TensorWatcher {
 public:
  /// `steps` are the candidates for TensorStatistics::byte_step.
  TensorWatcher(int channel_dimension, std::vector<float> steps)
      : dimension_(channel_dimension), steps_(std::move(steps)) {}

  void add(const StridedFloats& tensor);
  TensorStatistics statistics() const;

 private:
  void place_bins(const StridedFloats& tensor, int64_t length, int64_t stride);
  void add_row(const std::vector<float>& row);

  int dimension_;
  std::vector<float> steps_;
  /// The leading bits of the magnitudes in the first bin. None until a number is not zero.
  std::optional<int32_t> first_bin_;
  /// By channel, then by sign, then by magnitude.
  std::vector<uint32_t> counts_;
  /// By channel.
  std::vector<float> lows_;
  std::vector<float> highs_;
  std::vector<double> sums_;
  std::vector<double> squares_;
  double rows_ = 0;
  double row_ranges_squared_ = 0;
};

/// Statistics come from two halves of the samples, so that each can test the other's ranges.
using Statistics = std::array<std::unordered_map<Value, TensorStatistics>, 2>;

}  // namespace ingot
