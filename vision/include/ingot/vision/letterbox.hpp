#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace ingot::vision {

enum class ChannelOrder { Rgb, Bgr };

/// Three bytes a pixel, which someone else owns. For a cv::Mat of type CV_8UC3:
/// {mat.data, mat.cols, mat.rows, mat.step, ChannelOrder::Bgr}.
struct Frame {
  const uint8_t* pixels = nullptr;
  int width = 0;
  int height = 0;
  /// From one row to the next. 0 means 3 * width.
  size_t row_bytes = 0;
  ChannelOrder order = ChannelOrder::Rgb;
};

/// Where a frame lies along one side of the model's input.
struct Span {
  int frame_size = 0;
  int input_size = 0;
  /// In the input's pixels. A cropped frame starts before the input, and is longer.
  int start = 0;
  int length = 0;

  float to_frame(float position) const { return (position - start) * frame_size / length; }
  float to_input(float position) const { return position * length / frame_size + start; }
  /// The input's pixels that show the frame: the first, and how many.
  int first_shown() const { return std::max(start, 0); }
  int shown() const { return std::min(length, input_size); }
};

/// How a frame becomes another size: whole and with bars, out of shape, or without its edges.
enum class Fit { Letterbox, Stretch, Crop };

/// A frame, scaled to fit the model's input and centred there.
struct Letterbox {
  Letterbox(int frame_width, int frame_height, int input_width, int input_height,
            Fit fit = Fit::Letterbox);

  Span x;
  Span y;
};

/// The two pixels of the frame around one of the input, and the second one's weight.
struct Neighbours {
  int first;
  int second;
  double weight;
};

/// For each pixel that is shown.
std::vector<Neighbours> neighbours_along(const Span& span);

/// Writes the model's input as [height][width][3] bytes in `order`: the frame, resized bilinearly,
/// and grey around it. That is how Ultralytics prepares pictures for these models.
void fill_letterbox(const Frame& frame, const Letterbox& letterbox, ChannelOrder order,
                    uint8_t* input);

/// Turns `count` pixels into three planes, with `convert` applied to each byte.
template <typename Element, typename Convert>
void split_into_planes(const uint8_t* pixels, size_t count, Element* planes, Convert convert) {
  for (size_t i = 0; i < count; ++i) {
    for (size_t c = 0; c < 3; ++c) planes[c * count + i] = convert(pixels[3 * i + c]);
  }
}

}  // namespace ingot::vision
