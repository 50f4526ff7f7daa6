#include "ingot/vision/drawing.hpp"

#include <stb_easy_font.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

namespace ingot::vision {

namespace {

using Colour = std::array<uint8_t, 3>;

/// In pixels, with the right and bottom edges outside.
struct Rectangle {
  int left;
  int top;
  int right;
  int bottom;

  bool overlaps(const Rectangle& other) const {
    return left < other.right && other.left < right && top < other.bottom && other.top < bottom;
  }
};

// Steps of the golden ratio round the colour circle keep any few classes apart.
Colour colour_of(int class_id) {
  const double hue = 0.58 + 0.618034 * class_id;
  Colour colour{};
  for (int c = 0; c < 3; ++c) {
    const double distance = std::abs(std::remainder(hue - c / 3.0, 1.0));
    colour[c] = static_cast<uint8_t>(30 + 215 * std::clamp(2 - 6 * distance, 0.0, 1.0));
  }
  return colour;
}

Colour ink_on(const Colour& ground) {
  const bool is_light = 0.3 * ground[0] + 0.59 * ground[1] + 0.11 * ground[2] > 140;
  return is_light ? Colour{0, 0, 0} : Colour{255, 255, 255};
}

void fill(Photo& photo, const Rectangle& area, const Colour& colour) {
  for (int y = std::max(area.top, 0); y < std::min(area.bottom, photo.height); ++y) {
    for (int x = std::max(area.left, 0); x < std::min(area.right, photo.width); ++x) {
      std::copy(colour.begin(), colour.end(), photo.at(x, y));
    }
  }
}

void tint(Photo& photo, const Mask& mask, const Colour& colour) {
  const uint8_t* shows = mask.pixels.data();
  for (int y = 0; y < mask.height; ++y) {
    for (int x = 0; x < mask.width; ++x) {
      if (*shows++ == 0) continue;
      uint8_t* pixel = photo.at(mask.left + x, mask.top + y);
      for (int c = 0; c < 3; ++c) pixel[c] = (3 * pixel[c] + 2 * colour[c]) / 5;
    }
  }
}

Rectangle rounded(const Box& box) {
  const auto round = [](float position) { return static_cast<int>(std::lround(position)); };
  return {round(box.left), round(box.top), round(box.right), round(box.bottom)};
}

void frame(Photo& photo, const Rectangle& box, int thickness, const Colour& colour) {
  fill(photo, {box.left, box.top, box.right, box.top + thickness}, colour);
  fill(photo, {box.left, box.bottom - thickness, box.right, box.bottom}, colour);
  fill(photo, {box.left, box.top, box.left + thickness, box.bottom}, colour);
  fill(photo, {box.right - thickness, box.top, box.right, box.bottom}, colour);
}

void dot(Photo& photo, float x, float y, int size, const Colour& colour) {
  // Also leaves out what is not a number.
  if (!(std::abs(x) < 1e6F && std::abs(y) < 1e6F)) return;
  const int left = static_cast<int>(x) - size / 2;
  const int top = static_cast<int>(y) - size / 2;
  fill(photo, {left, top, left + size, top + size}, colour);
}

void outline(Photo& photo, const Detection& detection, int thickness) {
  const Colour colour = colour_of(detection.class_id);
  for (int i = 0; i < static_cast<int>(detection.keypoints.size()); ++i) {
    const Keypoint& point = detection.keypoints[i];
    if (point.score > 0.5F) dot(photo, point.x, point.y, 5 * thickness, colour_of(i));
  }
  if (!detection.oriented) return frame(photo, rounded(detection.box), thickness, colour);
  const std::array<Point, 4> corners = detection.oriented->corners();
  const int steps = 2 * (photo.width + photo.height);
  for (size_t side = 0; side < corners.size(); ++side) {
    const Point& from = corners[side];
    const Point& to = corners[(side + 1) % corners.size()];
    for (int step = 0; step < steps; ++step) {
      const float share = static_cast<float>(step) / static_cast<float>(steps);
      dot(photo, from.x + (to.x - from.x) * share, from.y + (to.y - from.y) * share, thickness,
          colour);
    }
  }
}

/// Text on a coloured plate. `scale` is the size of one of the font's pixels.
class Label {
 public:
  Label(const Detection& detection, std::string name, int scale)
      : scale_(scale), colour_(colour_of(detection.class_id)) {
    // The font has only printable ASCII.
    if (std::any_of(name.begin(), name.end(), [](char c) { return c < ' ' || c > '~'; })) {
      name = "class " + std::to_string(detection.class_id);
    }
    std::snprintf(text_.data(), text_.size(), "%.40s %.2f", name.c_str(), detection.score);
  }

  /// Above its box or, at the photo's edge, within it; and then below any label in its way.
  void place(const Photo& photo, const Rectangle& box, const std::vector<Label>& placed) {
    const int width = (stb_easy_font_width(text_.data()) + 2 * kMargin - 1) * scale_;
    const int height = kHeight * scale_;
    const int left = std::max(std::min(box.left, photo.width - width), 0);
    const int lowest = std::min(box.bottom, photo.height) - height;
    const auto is_in_the_way = [&](const Label& other) { return other.plate_.overlaps(plate_); };
    for (int top = box.top < height ? std::max(box.top, 0) : box.top - height;; top += height) {
      plate_ = {left, top, left + width, top + height};
      if (top + height > lowest || std::none_of(placed.begin(), placed.end(), is_in_the_way)) break;
    }
  }

  void draw(Photo& photo) {
    struct Vertex {
      float x, y, z;
      uint32_t colour;
    };
    constexpr size_t kMostStrokesPerLetter = 16;
    std::vector<std::array<Vertex, 4>> strokes(kMostStrokesPerLetter * text_.size());
    strokes.resize(stb_easy_font_print(kMargin, kMargin, text_.data(), nullptr, strokes.data(),
                                       static_cast<int>(strokes.size() * sizeof(strokes[0]))));
    fill(photo, plate_, colour_);
    const auto x = [&](const Vertex& v) { return plate_.left + static_cast<int>(v.x) * scale_; };
    const auto y = [&](const Vertex& v) { return plate_.top + static_cast<int>(v.y) * scale_; };
    for (const auto& corners : strokes) {
      fill(photo, {x(corners[0]), y(corners[0]), x(corners[2]), y(corners[2])}, ink_on(colour_));
    }
  }

 private:
  // In the font's pixels.
  static constexpr int kMargin = 2;
  static constexpr int kHeight = 12;

  std::array<char, 64> text_{};
  int scale_;
  Colour colour_;
  Rectangle plate_{};
};

}  // namespace

void draw_detections(Photo& photo, const std::vector<Detection>& detections,
                     const Detector& detector) {
  const int scale = 1 + (std::max(photo.width, photo.height) + 300) / 700;
  // The best come first, so they get the first choice of a place and are drawn last, on top.
  std::vector<Label> labels;
  for (const Detection& detection : detections) {
    Label label(detection, detector.class_name(detection.class_id), scale);
    label.place(photo, rounded(detection.box), labels);
    labels.push_back(label);
  }
  std::for_each(detections.rbegin(), detections.rend(), [&](const Detection& detection) {
    tint(photo, detection.mask, colour_of(detection.class_id));
  });
  std::for_each(detections.rbegin(), detections.rend(), [&](const Detection& detection) {
    if (detector.task() != Task::Classify) outline(photo, detection, scale);
  });
  std::for_each(labels.rbegin(), labels.rend(), [&](Label& label) { label.draw(photo); });
}

}  // namespace ingot::vision
