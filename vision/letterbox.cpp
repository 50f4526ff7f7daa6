#include "ingot/vision/letterbox.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <vector>

namespace ingot::vision {
namespace {

constexpr uint8_t kGrey = 114;
/// Weights are fixed-point numbers with this many bits after the point.
constexpr int kWeightBits = 11;
constexpr int kOne = 1 << kWeightBits;

Span centred(int frame_size, int input_size, double scale, Fit fit) {
  int length = std::max(static_cast<int>(std::lround(frame_size * scale)), 1);
  if (fit == Fit::Stretch) length = input_size;
  return {frame_size, input_size, (input_size - length) / 2, length};
}

/// Neighbours with a weight times kOne.
struct Taps {
  int first;
  int second;
  int weight;
};

std::vector<Taps> taps_along(const Span& span) {
  std::vector<Taps> all;
  for (const auto [first, second, weight] : neighbours_along(span))
    all.push_back({first, second, static_cast<int>(std::lround(weight * kOne))});
  return all;
}

/// A row of the frame at the input's width, times kOne.
struct ResizedRow {
  int number = -1;
  std::vector<int> values;

  void load(const Frame& frame, int row, const std::vector<Taps>& columns, bool swap) {
    if (row == number) return;
    number = row;
    values.resize(3 * columns.size());
    const size_t row_bytes = frame.row_bytes != 0 ? frame.row_bytes : size_t{3} * frame.width;
    const uint8_t* from = frame.pixels + row * row_bytes;
    const int red = swap ? 2 : 0;
    int* to = values.data();
    for (const auto [first, second, weight] : columns) {
      for (const int c : {red, 1, 2 - red}) {
        *to++ = from[3 * first + c] * (kOne - weight) + from[3 * second + c] * weight;
      }
    }
  }
};

void blend(const std::vector<int>& above, const std::vector<int>& below, int weight, uint8_t* to) {
  const int* a = above.data();
  const int* b = below.data();
  for (size_t i = 0, count = above.size(); i < count; ++i) {
    to[i] = (a[i] * (kOne - weight) + b[i] * weight + kOne * kOne / 2) >> (2 * kWeightBits);
  }
}

}  // namespace

Letterbox::Letterbox(int frame_width, int frame_height, int input_width, int input_height,
                     Fit fit) {
  if (std::min({frame_width, frame_height, input_width, input_height}) < 1) {
    throw std::invalid_argument("a picture must have at least one pixel");
  }
  const double across = static_cast<double>(input_width) / frame_width;
  const double down = static_cast<double>(input_height) / frame_height;
  const double scale = fit == Fit::Crop ? std::max(across, down) : std::min(across, down);
  x = centred(frame_width, input_width, scale, fit);
  y = centred(frame_height, input_height, scale, fit);
}

std::vector<Neighbours> neighbours_along(const Span& span) {
  std::vector<Neighbours> all;
  for (int i = 0; i < span.shown(); ++i) {
    const double place = span.first_shown() - span.start + i + 0.5;
    const double centre = std::max(place * span.frame_size / span.length - 0.5, 0.0);
    const int first = static_cast<int>(centre);
    all.push_back({first, std::min(first + 1, span.frame_size - 1), centre - first});
  }
  return all;
}

void fill_letterbox(const Frame& frame, const Letterbox& letterbox, ChannelOrder order,
                    uint8_t* input) {
  const size_t row_bytes = size_t{3} * letterbox.x.input_size;
  std::fill_n(input, row_bytes * letterbox.y.input_size, kGrey);

  const std::vector<Taps> columns = taps_along(letterbox.x);
  uint8_t* to = input + letterbox.y.first_shown() * row_bytes + 3 * letterbox.x.first_shown();
  ResizedRow above;
  ResizedRow below;
  for (const Taps& rows : taps_along(letterbox.y)) {
    if (below.number == rows.first) std::swap(above, below);
    above.load(frame, rows.first, columns, order != frame.order);
    below.load(frame, rows.second, columns, order != frame.order);
    blend(above.values, below.values, rows.weight, to);
    to += row_bytes;
  }
}

}  // namespace ingot::vision
