#include "tools/calibration/statistics.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ingot {
namespace {

// A bin is a float's exponent and three bits of its fraction, so there are eight to an octave.
constexpr int kDroppedBits = 20;
constexpr int kBinsPerOctave = 8;
constexpr int kBins = 20 * kBinsPerOctave;
// How far the bins reach above the first sample's largest magnitude. The last takes what is beyond.
constexpr int kSpareBins = 5 * kBinsPerOctave;

int32_t leading_bits(float number) {
  return (std::bit_cast<int32_t>(number) & INT32_MAX) >> kDroppedBits;
}

float middle_of(int32_t leading) {
  return std::bit_cast<float>(leading << kDroppedBits | 1 << (kDroppedBits - 1));
}

bool are_bytes_times(const std::vector<float>& row, float step) {
  return std::ranges::all_of(row, [&](float number) {
    const float steps = number / step;
    return std::abs(steps - std::rint(std::clamp(steps, 0.0F, 255.0F))) < 1e-3F;
  });
}

void merge_bins(std::vector<Distribution::Bin>& bins, const std::vector<Distribution::Bin>& more) {
  std::vector<Distribution::Bin> all(bins.size() + more.size());
  std::ranges::merge(bins, more, all.begin(), std::greater(), &Distribution::Bin::magnitude,
                     &Distribution::Bin::magnitude);
  bins.clear();
  for (const Distribution::Bin& bin : all) {
    if (bins.empty() || bins.back().magnitude != bin.magnitude) bins.push_back({bin.magnitude, 0});
    bins.back().count += bin.count;
  }
}

}  // namespace

void Distribution::merge(const Distribution& other) {
  low = std::min(low, other.low);
  high = std::max(high, other.high);
  count += other.count;
  sum += other.sum;
  sum_of_squares += other.sum_of_squares;
  nonzero += other.nonzero;
  merge_bins(positive, other.positive);
  merge_bins(negative, other.negative);
}

double Distribution::variance() const {
  return count > 0 ? std::max(sum_of_squares / count - mean() * mean(), 0.0) : 0;
}

void TensorWatcher::add(const StridedFloats& tensor) {
  const int64_t length = tensor.extents.empty() ? 1 : tensor.extents[dimension_];
  const int64_t stride = tensor.extents.empty() ? 1 : tensor.strides[dimension_];
  if (std::ssize(lows_) < length) {
    counts_.resize(length * 2 * kBins);
    for (auto* extremes : {&lows_, &highs_}) extremes->resize(length);
    for (auto* sums : {&sums_, &squares_}) sums->resize(length);
  }
  if (!first_bin_) place_bins(tensor, length, stride);
  std::vector<float> row(length);
  for_each_row(tensor, dimension_, [&](int64_t offset) {
    for (int64_t c = 0; c < length; ++c) row[c] = tensor.data[offset + c * stride];
    add_row(row);
  });
}

void TensorWatcher::place_bins(const StridedFloats& tensor, int64_t length, int64_t stride) {
  int32_t largest = 0;
  for_each_row(tensor, dimension_, [&](int64_t offset) {
    for (int64_t c = 0; c < length; ++c) {
      largest = std::max(largest, leading_bits(tensor.data[offset + c * stride]));
    }
  });
  if (largest > 0) first_bin_ = std::max(largest + kSpareBins - kBins, 0);
}

void TensorWatcher::add_row(const std::vector<float>& row) {
  const size_t length = row.size();
  for (size_t c = 0; c < length; ++c) {
    lows_[c] = row[c] < lows_[c] ? row[c] : lows_[c];
    highs_[c] = row[c] > highs_[c] ? row[c] : highs_[c];
  }
  for (size_t c = 0; c < length; ++c) {
    sums_[c] += row[c];
    squares_[c] += double{row[c]} * row[c];
  }
  const int32_t first = first_bin_.value_or(0);
  float low = 0;
  float high = 0;
  uint32_t* counts = counts_.data();
  for (const float number : row) {
    const int32_t bin = std::clamp(leading_bits(number) - first, 0, kBins - 1);
    ++counts[bin + static_cast<int>(std::signbit(number)) * kBins];
    counts += 2 * kBins;
    low = std::min(low, number);
    high = std::max(high, number);
  }
  rows_ += 1;
  row_ranges_squared_ += double{high - low} * (high - low);
  std::erase_if(steps_, [&](float step) { return !are_bytes_times(row, step); });
}

TensorStatistics TensorWatcher::statistics() const {
  if (rows_ == 0) return {};
  TensorStatistics result{{}, row_ranges_squared_ / rows_};
  if (!steps_.empty()) result.byte_step = steps_.front();
  for (size_t c = 0; c < lows_.size(); ++c) {
    Distribution channel{lows_[c], highs_[c], rows_, sums_[c], squares_[c]};
    const auto read_bins = [&](const uint32_t* counts, float extreme) {
      std::vector<Distribution::Bin> bins;
      for (int bin = kBins - 1; bin > 0; --bin) {
        if (counts[bin] == 0) continue;
        const float middle = std::min(middle_of(*first_bin_ + bin), extreme);
        bins.push_back({bin == kBins - 1 ? extreme : middle, static_cast<float>(counts[bin])});
        channel.nonzero += counts[bin];
      }
      return bins;
    };
    channel.positive = read_bins(&counts_[c * 2 * kBins], channel.high);
    channel.negative = read_bins(&counts_[c * 2 * kBins + kBins], -channel.low);
    result.channels.push_back(std::move(channel));
  }
  return result;
}

}  // namespace ingot
