// Bilinear resizing in two passes. The first blends whole rows of bytes, which needs no gather, and
// the second picks each channel's samples out of those. Colours are converted last, on the fewest
// pixels. A chroma sample stands for all of its pixels, as in OpenCV.

#include "frontend/frames/resampling.h"

#include <algorithm>
#include <map>

namespace ingot {
namespace {

constexpr DType kFloat = DType::Float32;

/// The samples that each pixel along one side is made of.
class Taps {
 public:
  Taps(const vision::Span& span, int pixels_per_sample) {
    for (const auto [first, second, weight] : vision::neighbours_along(span)) {
      const int low = first / pixels_per_sample;
      const int high = second / pixels_per_sample;
      samples_[0].push_back(low);
      samples_[1].push_back(high);
      weights_.push_back(low == high ? 0 : weight);
    }
  }

  Expr blend(const Expr& pixel, const std::function<Expr(const Expr& sample)>& value) const {
    Expr low = value(sample_at(samples_[0], pixel));
    if (std::ranges::count(weights_, 0) == std::ssize(weights_)) return low;
    const bool are_equal = std::ranges::count(weights_, weights_[0]) == std::ssize(weights_);
    const Value table("weights", Tensor::of_floats(kFloat, {std::ssize(weights_)}, weights_));
    const Expr weight = are_equal ? literal(kFloat, weights_[0]) : table({pixel});
    return low + (value(sample_at(samples_[1], pixel)) - low) * weight;
  }

 private:
  // Samples that lie evenly apart need no table.
  static Expr sample_at(const std::vector<int64_t>& samples, const Expr& pixel) {
    const int64_t step = samples.size() > 1 ? samples[1] - samples[0] : 0;
    const auto is_uneven = [&](int64_t a, int64_t b) { return b - a != step; };
    if (std::ranges::adjacent_find(samples, is_uneven) == samples.end())
      return pixel * step + samples[0];
    const Value table("samples", Tensor::of_integers(DType::Int32, {std::ssize(samples)}, samples));
    return clamp(cast(DType::Int64, table({pixel})), 0, samples.back());
  }

  std::array<std::vector<int64_t>, 2> samples_;
  /// Of the second sample.
  std::vector<double> weights_;
};

class Resampler {
 public:
  Resampler(const Value& frames, const vision::Camera& camera, const vision::Letterbox& letterbox,
            const std::string& origin)
      : frames_(frames),
        camera_(camera),
        letterbox_(letterbox),
        origin_(origin),
        batch_(frames.shape().begin(), frames.shape().end() - std::ssize(camera.shape())) {}

  std::vector<Node> run(bool is_gray) && {
    std::vector<vision::ChannelLayout> channels = camera_.channels();
    if (is_gray) channels.resize(1);
    std::vector<Value> planes;
    for (const vision::ChannelLayout& channel : channels) planes.push_back(resized(channel));
    const int64_t count = is_gray ? 1 : 3;
    add(" (picture)", {count, letterbox_.y.shown(), letterbox_.x.shown()},
        [&](const Indices& batch, const Indices& at) {
          std::vector<Expr> samples;
          for (const Value& plane : planes) samples.push_back(plane(joined(batch, {at[1], at[2]})));
          return cast(DType::UInt8, unary(Op::Round, colour(samples, at[0])));
        });
    return std::move(nodes_);
  }

 private:
  static Indices joined(Indices front, const Indices& back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
  }

  Value add(const std::string& suffix, const Extents& extents,
            const std::function<Expr(const Indices& batch, const Indices& at)>& element) {
    Shape shape = batch_;
    shape.insert(shape.end(), extents.begin(), extents.end());
    const std::vector<Axis> axes = make_axes("i", shape);
    const Indices all = indices_of(axes);
    const auto inner = all.begin() + std::ssize(batch_);
    const Expr body = element({all.begin(), inner}, {inner, all.end()});
    const Value output(frames_.name() + suffix + std::to_string(nodes_.size()), body.dtype(),
                       shape);
    return nodes_.emplace_back(Node{Compute{axes, body}, {output}, {origin_}}).output();
  }

  Value resized(const vision::ChannelLayout& channel) {
    // Channels that are interleaved share their rows.
    const int64_t within = channel.first % channel.pitch % channel.step;
    const int64_t first = channel.first - within;
    if (!rows_.contains(first)) {
      const Taps taps(letterbox_.y, channel.rows_per_sample);
      const int64_t bytes = int64_t{camera_.width} / channel.columns_per_sample * channel.step;
      rows_[first] = add(" (rows)", {letterbox_.y.shown(), bytes}, [&](auto batch, auto at) {
        return taps.blend(at[0], [&](const Expr& row) {
          const Indices place = unflatten(first + row * channel.pitch + at[1], camera_.shape());
          return cast(kFloat, frames_(joined(batch, place)));
        });
      });
    }
    const Taps taps(letterbox_.x, channel.columns_per_sample);
    return add(" (plane)", {letterbox_.y.shown(), letterbox_.x.shown()}, [&](auto batch, auto at) {
      return taps.blend(at[1], [&](const Expr& column) {
        return rows_.at(first)(joined(batch, {at[0], column * channel.step + within}));
      });
    });
  }

  Expr colour(const std::vector<Expr>& samples, const Expr& channel) const {
    const vision::ColourMatrix matrix = camera_.to_rgb();
    if (samples.size() == 1) {
      // Luma alone, as if there were no colour.
      const float offset = matrix[0][3] + 128 * (matrix[0][1] + matrix[0][2]);
      return samples[0] * literal(kFloat, matrix[0][0]) + literal(kFloat, offset);
    }
    std::vector<double> numbers;
    for (const auto& row : matrix) numbers.insert(numbers.end(), row.begin(), row.end());
    const Value table("colours", Tensor::of_floats(kFloat, {3, 4}, numbers));
    Expr sum = table({channel, 3});
    for (int i = 0; i < 3; ++i) sum = sum + samples[i] * table({channel, i});
    return sum;
  }

  const Value& frames_;
  const vision::Camera& camera_;
  const vision::Letterbox& letterbox_;
  const std::string& origin_;
  Shape batch_;
  /// By their first byte in a frame.
  std::map<int64_t, Value> rows_;
  std::vector<Node> nodes_;
};

}  // namespace

std::vector<Node> resample_frames(const Value& frames, const vision::Camera& camera,
                                  const vision::Letterbox& letterbox, bool is_gray,
                                  const std::string& origin) {
  return Resampler(frames, camera, letterbox, origin).run(is_gray);
}

}  // namespace ingot
