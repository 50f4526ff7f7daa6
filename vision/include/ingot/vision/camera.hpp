#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "ingot/vision/letterbox.hpp"

namespace ingot::vision {

/// Where one channel of a frame lies. Its sample for the pixel (x, y) is the byte at
/// first + y / rows_per_sample * pitch + x / columns_per_sample * step.
struct ChannelLayout {
  int64_t first;
  int64_t pitch;
  int step;
  int columns_per_sample = 1;
  int rows_per_sample = 1;
};

/// Gives three channels from three others: each row's factors, and last a number to add.
using ColourMatrix = std::array<std::array<float, 4>, 3>;

/// The frames of one camera, as `ingot compile --image-input` describes them.
struct Camera {
  /// "rgb", "bgr", "rgba", "bgra", "gray", "nv12", "i420" or "yuyv".
  std::string format = "rgb";
  int width = 0;
  int height = 0;
  /// From one row to the next. 0 means that rows are not padded.
  int64_t stride = 0;
  /// "bt601" or "bt709", perhaps with "-full" after it.
  std::string colors = "bt601";

  bool is_yuv() const { return format == "nv12" || format == "i420" || format == "yuyv"; }
  /// Of a row of the first plane, without its padding.
  int64_t row_bytes() const;
  /// Of one frame as a tensor: [height, width, bytes of a pixel], or [rows, bytes of a row] if it
  /// has planes or padding.
  std::vector<int64_t> shape() const;
  int64_t bytes() const;

  /// Red, green and blue; or Y, U and V; or the one of gray frames.
  std::vector<ChannelLayout> channels() const;
  /// Between those channels and red, green and blue.
  ColourMatrix to_rgb() const;
  ColourMatrix from_rgb() const;

  /// Between a frame and its [height][width][3] bytes of red, green and blue.
  std::vector<uint8_t> encode(const uint8_t* rgb) const;
  std::vector<uint8_t> decode(const uint8_t* frame) const;
};

/// Of "letterbox", "stretch" or "crop".
Fit fit_named(const std::string& name);

}  // namespace ingot::vision
