#include "ingot/vision/camera.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace ingot::vision {
namespace {

constexpr ColourMatrix kIdentity = {{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}};
constexpr float kNoColour = 128;

/// What ITU-R BT.601 and BT.709 say: the shares of each colour in luma, and the bytes' ranges.
struct Standard {
  explicit Standard(const std::string& name)
      : red(name.rfind("bt709", 0) == 0 ? 0.2126F : 0.299F),
        blue(name.rfind("bt709", 0) == 0 ? 0.0722F : 0.114F) {
    if (name.find("-full") != std::string::npos) return;
    black = 16;
    luma_range = 219 / 255.F;
    chroma_range = 224 / 255.F;
  }

  float red;
  float blue;
  float green = 1 - red - blue;
  float black = 0;
  float luma_range = 1;
  float chroma_range = 1;
};

int bytes_per_pixel(const std::string& format) {
  if (format == "gray" || format == "nv12" || format == "i420") return 1;
  return format == "yuyv" ? 2 : static_cast<int>(format.size());
}

bool has_planes(const std::string& format) { return format == "nv12" || format == "i420"; }

uint8_t channel_of(const std::array<float, 4>& row, const uint8_t* three) {
  const float value = row[0] * three[0] + row[1] * three[1] + row[2] * three[2] + row[3];
  return static_cast<uint8_t>(std::clamp(value + 0.5F, 0.F, 255.F));
}

int64_t position_of(const ChannelLayout& channel, int x, int y) {
  return channel.first + y / channel.rows_per_sample * channel.pitch +
         int64_t{x / channel.columns_per_sample} * channel.step;
}

}  // namespace

int64_t Camera::row_bytes() const { return int64_t{width} * bytes_per_pixel(format); }

std::vector<int64_t> Camera::shape() const {
  if (stride == 0 && !has_planes(format)) return {height, width, bytes_per_pixel(format)};
  return {has_planes(format) ? height / 2 * 3 : height, std::max(stride, row_bytes())};
}

int64_t Camera::bytes() const {
  const std::vector<int64_t> extents = shape();
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
}

std::vector<ChannelLayout> Camera::channels() const {
  const int64_t pitch = std::max(stride, row_bytes());
  const int64_t plane = pitch * height;
  const int step = bytes_per_pixel(format);
  if (format == "gray") return {{0, pitch, 1}};
  if (format == "nv12")
    return {{0, pitch, 1}, {plane, pitch, 2, 2, 2}, {plane + 1, pitch, 2, 2, 2}};
  if (format == "i420")
    return {{0, pitch, 1}, {plane, pitch / 2, 1, 2, 2}, {plane / 4 * 5, pitch / 2, 1, 2, 2}};
  if (format == "yuyv") return {{0, pitch, 2}, {1, pitch, 4, 2}, {3, pitch, 4, 2}};
  const int red = format[0] == 'r' ? 0 : 2;
  return {{red, pitch, step}, {1, pitch, step}, {2 - red, pitch, step}};
}

ColourMatrix Camera::to_rgb() const {
  if (!is_yuv()) return kIdentity;
  const Standard s(colors);
  const float u = 2 * (1 - s.blue) / s.chroma_range;
  const float v = 2 * (1 - s.red) / s.chroma_range;
  const float y = 1 / s.luma_range;
  ColourMatrix matrix = {{{y, 0, v}, {y, -u * s.blue / s.green, -v * s.red / s.green}, {y, u, 0}}};
  for (auto& row : matrix) row[3] = -(y * s.black + (row[1] + row[2]) * kNoColour);
  return matrix;
}

ColourMatrix Camera::from_rgb() const {
  if (!is_yuv() && format != "gray") return kIdentity;
  const Standard s(is_yuv() ? colors : "bt601-full");
  const float u = s.chroma_range / (2 * (1 - s.blue));
  const float v = s.chroma_range / (2 * (1 - s.red));
  return {{{s.red * s.luma_range, s.green * s.luma_range, s.blue * s.luma_range, s.black},
           {-s.red * u, -s.green * u, (1 - s.blue) * u, kNoColour},
           {(1 - s.red) * v, -s.green * v, -s.blue * v, kNoColour}}};
}

std::vector<uint8_t> Camera::encode(const uint8_t* rgb) const {
  std::vector<uint8_t> frame(bytes(), UINT8_MAX);
  const ColourMatrix matrix = from_rgb();
  const std::vector<ChannelLayout> layouts = channels();
  for (size_t c = 0; c < layouts.size(); ++c) {
    for (int y = 0; y < height; y += layouts[c].rows_per_sample) {
      for (int x = 0; x < width; x += layouts[c].columns_per_sample) {
        frame[position_of(layouts[c], x, y)] =
            channel_of(matrix[c], rgb + 3 * (int64_t{y} * width + x));
      }
    }
  }
  return frame;
}

std::vector<uint8_t> Camera::decode(const uint8_t* frame) const {
  std::vector<uint8_t> rgb;
  const ColourMatrix matrix = to_rgb();
  const std::vector<ChannelLayout> layouts = channels();
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      std::array<uint8_t, 3> samples{};
      for (size_t c = 0; c < 3; ++c)
        samples[c] = frame[position_of(layouts[c % layouts.size()], x, y)];
      for (const auto& row : matrix) rgb.push_back(channel_of(row, samples.data()));
    }
  }
  return rgb;
}

Fit fit_named(const std::string& name) {
  return name == "stretch" ? Fit::Stretch : name == "crop" ? Fit::Crop : Fit::Letterbox;
}

}  // namespace ingot::vision
