#include "tools/calibration/output_errors.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

constexpr size_t kMostParts = 6;

double element_of(const Tensor& tensor, int64_t position) {
  if (position >= tensor.count()) return 0;
  if (tensor.dtype() == DType::Float32) return tensor.data<float>()[position];
  return cast(DType::Float64, tensor.get(position)).as_float();
}

}  // namespace

std::vector<OutputPart> find_output_parts(const Graph& graph) {
  std::vector<OutputPart> parts;
  for (size_t i = 0; i < graph.body.results.size(); ++i) {
    const auto producer = std::ranges::find(graph.body.nodes, graph.body.results[i], &Node::output);
    const Concat* concat = producer != graph.body.nodes.end() ? producer->as<Concat>() : nullptr;
    if (concat == nullptr || concat->pieces.size() > kMostParts) {
      parts.push_back({graph.output_names[i], i});
      continue;
    }
    std::string prefix = graph.output_names[i] + "[";
    for (int d = 0; d < concat->axis; ++d) prefix += ":, ";
    for (int64_t first = 0; const Value& piece : concat->pieces) {
      const int64_t end = first + piece.extents()[concat->axis];
      parts.push_back({fmt::format("{}{}:{}]", prefix, first, end), i, concat->axis, first, end});
      first = end;
    }
  }
  return parts;
}

void OutputErrors::add(const std::vector<Tensor>& got, const std::vector<Tensor>& wanted) {
  for (size_t p = 0; p < parts_->size(); ++p) {
    const OutputPart& part = (*parts_)[p];
    const Tensor& ours = got[part.output];
    const Tensor& theirs = wanted[part.output];
    const bool counts = !is_float(theirs.dtype());
    double difference = 0;
    double norm = 0;
    const auto add_stretch = [&](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) {
        const double a = element_of(ours, i);
        const double b = element_of(theirs, i);
        if (!std::isfinite(b)) continue;
        difference += counts ? static_cast<double>(a != b) : (a - b) * (a - b);
        norm += counts ? 1 : b * b;
      }
    };
    if (part.end == INT64_MAX) {
      // Where a size depends on data, the shorter one goes on with zeros.
      add_stretch(0, std::max(ours.count(), theirs.count()));
    } else {
      const int64_t stride = row_major_strides(theirs.extents())[part.axis];
      const int64_t period = stride * theirs.extents()[part.axis];
      for (int64_t start = 0; start < theirs.count(); start += period) {
        add_stretch(start + part.first * stride, start + part.end * stride);
      }
    }
    differences_[p] += std::isnan(difference) ? INFINITY : difference;
    norms_[p] += norm;
    are_counts_[p] = counts;
  }
}

double OutputErrors::of(size_t part) const {
  if (differences_[part] == 0) return 0;
  const double ratio = differences_[part] / norms_[part];
  return are_counts_[part] ? ratio : std::sqrt(ratio);
}

size_t OutputErrors::worst_part() const {
  size_t worst = 0;
  for (size_t part = 1; part < parts_->size(); ++part) {
    if (of(part) > of(worst)) worst = part;
  }
  return worst;
}

}  // namespace ingot
