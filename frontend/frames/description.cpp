#include "frontend/frames/description.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "ingot/vision/camera.hpp"
#include "support/error.h"
#include "support/spelling.h"

namespace ingot {
namespace {

constexpr const char* kExample = "bgr,model=rgb,scale=1/255,mean=0.485:0.456:0.406,std=0.225";
constexpr int64_t kLongestSide = 1 << 15;

/// A decimal number or a fraction.
double read_number(const std::string& text) {
  const std::vector<std::string> parts = split_text(text, '/');
  std::vector<double> numbers;
  for (const std::string& part : parts) {
    const char* end = part.data() + part.size();
    const auto read = std::from_chars(part.data(), end, numbers.emplace_back());
    if (read.ec != std::errc() || read.ptr != end || parts.size() > 2) {
      refuse("'{}' is not a number; describe an image as in {}", text, kExample);
    }
  }
  return numbers.size() == 1 ? numbers[0] : numbers[0] / numbers[1];
}

std::vector<double> read_numbers(const std::string& text) {
  std::vector<double> numbers;
  for (const std::string& part : split_text(text, ':')) numbers.push_back(read_number(part));
  return numbers;
}

void require_choice(const std::string& what, const std::string& word,
                    const std::vector<std::string>& choices) {
  if (std::find(choices.begin(), choices.end(), word) != choices.end()) return;
  refuse("an image's {} cannot be '{}'; write one of {}", what, word, fmt::join(choices, ", "));
}

int64_t read_count(const std::string& text) {
  const double number = read_number(text);
  if (!(number >= 0 && number <= INT32_MAX) || number != std::floor(number))
    refuse("'{}' is not a whole number of pixels or bytes", text);
  return static_cast<int64_t>(number);
}

void read_size(const std::string& text, ImageInput& image) {
  const std::vector<std::string> sides = split_text(text, 'x');
  if (sides.size() != 2) refuse("size={} is not WIDTHxHEIGHT, such as 1920x1080", text);
  image.width = read_count(sides[0]);
  image.height = read_count(sides[1]);
}

}  // namespace

void check(const ImageInput& image) {
  require_choice("format", image.frame,
                 {"rgb", "bgr", "rgba", "bgra", "gray", "nv12", "i420", "yuyv"});
  require_choice("fit=", image.fit, {"letterbox", "stretch", "crop"});
  require_choice("colors=", image.colors, {"bt601", "bt709", "bt601-full", "bt709-full"});
  if (std::min(image.width, image.height) < 0 || (image.width == 0) != (image.height == 0) ||
      std::max(image.width, image.height) > kLongestSide) {
    refuse("a frame's width and height must both be from 1 to {}", kLongestSide);
  }
  if (image.stride < 0 || image.stride > 8 * kLongestSide)
    refuse("a frame's stride must be at most {} bytes", 8 * kLongestSide);
  if (image.fill < 0 || image.fill > UINT8_MAX) refuse("an image's fill must be from 0 to 255");
  if (!image.model.empty()) require_choice("model=", image.model, {"rgb", "bgr", "gray"});
  if (!image.layout.empty()) require_choice("layout=", image.layout, {"nchw", "nhwc"});
  const auto is_finite = [](double x) { return std::isfinite(static_cast<float>(x)); };
  const auto is_factor = [&](double x) { return is_finite(x) && is_finite(1 / x); };
  if (!is_factor(image.scale) || !std::all_of(image.std.begin(), image.std.end(), is_factor) ||
      !std::all_of(image.mean.begin(), image.mean.end(), is_finite)) {
    refuse("an image's scale, mean and std must be finite, and its scale and std not zero");
  }
}

std::string describe(const ImageInput& image) {
  std::string text =
      fmt::format("{},model={},scale={},mean={},std={},layout={}", image.frame, image.model,
                  image.scale, fmt::join(image.mean, ":"), fmt::join(image.std, ":"), image.layout);
  if (!is_resampled(image)) return text;
  return text + fmt::format(",size={}x{},stride={},fit={},fill={},colors={}", image.width,
                            image.height, image.stride, image.fit, image.fill, image.colors);
}

ImageInput parse_image_input(const std::string& text) {
  const std::vector<std::string> parts = split_text(text, ',');
  ImageInput image{.frame = parts[0]};
  std::set<std::string> seen;
  for (auto part = parts.begin() + 1; part != parts.end(); ++part) {
    const std::vector<std::string> sides = split_text(*part, '=');
    if (sides.size() != 2)
      refuse("'{}' is not KEY=VALUE; describe an image as in {}", *part, kExample);
    const std::string& key = sides[0];
    require_choice(
        "setting", key,
        {"model", "scale", "mean", "std", "layout", "size", "stride", "fit", "fill", "colors"});
    if (!seen.insert(key).second) refuse("an image's {} is given twice", key);
    if (key == "model") image.model = sides[1];
    if (key == "scale") image.scale = read_number(sides[1]);
    if (key == "mean") image.mean = read_numbers(sides[1]);
    if (key == "std") image.std = read_numbers(sides[1]);
    if (key == "layout") image.layout = sides[1];
    if (key == "size") read_size(sides[1], image);
    if (key == "stride") image.stride = read_count(sides[1]);
    if (key == "fit") image.fit = sides[1];
    if (key == "fill") image.fill = read_count(sides[1]);
    if (key == "colors") image.colors = sides[1];
  }
  check(image);
  return image;
}

bool is_resampled(const ImageInput& image) {
  return vision::Camera{image.frame}.is_yuv() || image.width != 0 || image.stride != 0;
}

}  // namespace ingot
