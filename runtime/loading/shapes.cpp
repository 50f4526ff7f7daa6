#include "runtime/loading/shapes.h"

#include <algorithm>

namespace ingot::engine {

int64_t Port::size_at(size_t axis, std::span<const int64_t> dimensions) const {
  if (true_shape.empty() || true_shape[axis].depends_on_data()) return shape[axis];
  const int64_t size =
      true_shape[axis].evaluate([&](const Formula& leaf) { return dimensions[leaf.number]; });
  return std::clamp<int64_t>(size, 0, shape[axis]);
}

std::vector<int64_t> Port::shape_at(std::span<const int64_t> dimensions) const {
  std::vector<int64_t> sizes(shape.size());
  for (size_t axis = 0; axis < sizes.size(); ++axis) sizes[axis] = size_at(axis, dimensions);
  return sizes;
}

size_t Port::bytes_at(std::span<const int64_t> dimensions) const {
  size_t total = type.size;
  for (size_t axis = 0; axis < shape.size(); ++axis) total *= size_at(axis, dimensions);
  return total;
}

std::vector<int64_t> Plan::typical_dimensions() const {
  std::vector<int64_t> sizes;
  sizes.reserve(dimensions.size());
  for (const Dimension& dimension : dimensions) sizes.push_back(dimension.typical);
  return sizes;
}

std::string Plan::shape_text(const Port& port) const {
  if (port.true_shape.empty()) return engine::shape_text(port.shape);
  std::string text;
  for (size_t axis = 0; axis < port.shape.size(); ++axis) {
    const Formula& size = port.true_shape[axis];
    text += axis == 0 ? "" : "x";
    if (size.kind == Formula::Kind::Dimension) {
      text += dimensions[size.number].range_text();
    } else {
      text += (size.kind == Formula::Kind::Number ? "" : "<=") + std::to_string(port.shape[axis]);
    }
  }
  return text;
}

ShapeMatcher::ShapeMatcher(const Plan& plan, std::span<int64_t> dimensions)
    : plan_(plan), dimensions_(dimensions.first(plan.dimensions.size())) {
  std::ranges::fill(dimensions_, kOpen);
}

bool ShapeMatcher::take(size_t index, std::span<const int64_t> shape) {
  const Port& port = plan_.inputs[index];
  if (port.true_shape.empty()) return std::ranges::equal(shape, port.shape);
  if (shape.size() != port.shape.size()) return false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Formula& size = port.true_shape[axis];
    if (shape[axis] < 0 || shape[axis] > port.shape[axis]) return false;
    if (size.kind == Formula::Kind::Number && shape[axis] != size.number) return false;
    if (size.kind != Formula::Kind::Dimension) continue;
    int64_t& known = dimensions_[size.number];
    if (known == kOpen) known = shape[axis];
    if (known != shape[axis] || !plan_.dimensions[size.number].takes(known)) return false;
  }
  return true;
}

bool ShapeMatcher::agrees(size_t index, std::span<const int64_t> shape) const {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (plan_.inputs[index].size_at(axis, dimensions_) != shape[axis]) return false;
  }
  return true;
}

}  // namespace ingot::engine
