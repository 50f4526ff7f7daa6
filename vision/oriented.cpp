#include "ingot/vision/oriented.hpp"

#include <algorithm>
#include <cmath>

namespace ingot::vision {
namespace {

/// A normal distribution in the plane.
struct Gaussian {
  explicit Gaussian(const OrientedBox& box) : x(box.x), y(box.y) {
    // The variances of points spread evenly along each side.
    const double along = double{box.width} * box.width / 12;
    const double across = double{box.height} * box.height / 12;
    const double c = std::cos(box.angle);
    const double s = std::sin(box.angle);
    xx = along * c * c + across * s * s;
    yy = along * s * s + across * c * c;
    xy = (along - across) * c * s;
    determinant = along * across;
  }

  double x, y;
  double xx, yy, xy;
  double determinant;
};

float overlap_of(const Gaussian& a, const Gaussian& b) {
  const double xx = (a.xx + b.xx) / 2;
  const double yy = (a.yy + b.yy) / 2;
  const double xy = (a.xy + b.xy) / 2;
  const double determinant = xx * yy - xy * xy;
  if (!(determinant > 0)) return 0;
  const double dx = a.x - b.x;
  const double dy = a.y - b.y;
  const double distance = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / determinant / 8;
  const double bhattacharyya =
      std::exp(-distance) * std::sqrt(std::sqrt(a.determinant * b.determinant) / determinant);
  return static_cast<float>(1 - std::sqrt(std::max(1 - bhattacharyya, 0.0)));
}

}  // namespace

std::array<Point, 4> OrientedBox::corners() const {
  const Point along{std::cos(angle) * width / 2, std::sin(angle) * width / 2};
  const Point across{-std::sin(angle) * height / 2, std::cos(angle) * height / 2};
  const auto at = [&](float a, float b) {
    return Point{x + a * along.x + b * across.x, y + a * along.y + b * across.y};
  };
  return {at(-1, -1), at(1, -1), at(1, 1), at(-1, 1)};
}

Box OrientedBox::bounds() const {
  Box box{x, y, x, y};
  for (const Point& corner : corners()) {
    box = {std::min(box.left, corner.x), std::min(box.top, corner.y), std::max(box.right, corner.x),
           std::max(box.bottom, corner.y)};
  }
  return box;
}

float probabilistic_overlap(const OrientedBox& a, const OrientedBox& b) {
  return overlap_of(Gaussian(a), Gaussian(b));
}

std::vector<size_t> suppress_oriented(const std::vector<Candidate>& candidates,
                                      const std::vector<OrientedBox>& boxes, float overlap,
                                      size_t most) {
  const std::vector<Gaussian> spreads(boxes.begin(), boxes.end());
  std::vector<size_t> kept;
  for (size_t next = 0; next < candidates.size() && kept.size() < most; ++next) {
    const auto hides = [&](size_t better) {
      return candidates[better].class_id == candidates[next].class_id &&
             overlap_of(spreads[better], spreads[next]) > overlap;
    };
    size_t better = 0;
    while (better < next && !hides(better)) ++better;
    if (better == next) kept.push_back(next);
  }
  return kept;
}

}  // namespace ingot::vision
