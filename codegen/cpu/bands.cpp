#include "codegen/cpu/bands.h"

#include <algorithm>

#include "codegen/cpu/templates/bilinear/algorithms.h"
#include "graph/analysis/inlining.h"
#include "graph/ir/linear_form.h"
#include "graph/ir/traverse.h"
#include "support/arithmetic.h"

namespace ingot::cpu {

bool is_row(const TiledReduction& anchor, int dimension) {
  return std::ranges::count(anchor.rows, anchor.output_index[dimension], &Axis::variable) > 0;
}

std::optional<Reach> reach_of(const Task& task, const TiledReduction& reader, const Value& source,
                              int dimension) {
  if (!is_row(reader, dimension)) return std::nullopt;
  Expr body = reader.body;
  for (auto stage = task.stages.rbegin(); stage != task.stages.rend(); ++stage) {
    if (is_map(*stage)) body = inline_into(body, *stage);
  }
  const std::vector<Expr> loads = loads_of(body, source);
  if (loads.size() != 1) return std::nullopt;
  const Expr& row = reader.output_index[dimension];
  const Expr& index = loads[0].operand(dimension);
  const std::optional<int64_t> stride = stride_along(index, row);
  if (!stride || *stride < 1) return std::nullopt;
  const Interval rest = substitute(index, {{row, 0}}).range();
  return rest.is_bounded() ? std::optional(Reach{*stride, rest.low, rest.high}) : std::nullopt;
}

Bands::Bands(const Task& task, const Target& target)
    : chain_(std::get<Chain>(task.structure)),
      links_(chain_.links),
      target_(target),
      samples_(chain_.dimension > 0 ? links_.back().output.extents()[0] : 1) {
  for (size_t i = 1; i < links_.size(); ++i) {
    reaches_.push_back(
        reach_of(task, links_[i].reduction(), links_[i - 1].output, chain_.dimension).value());
  }
}

int64_t Bands::height_of(size_t link) const {
  return links_[link].output.extents()[chain_.dimension];
}

Extents Bands::rows_for(int64_t band) const {
  Extents rows(links_.size(), band);
  for (size_t i = links_.size() - 1; i-- > 0;) {
    const auto [stride, first, last] = reaches_[i];
    rows[i] = std::min((rows[i + 1] - 1) * stride + last - first + 1, height_of(i));
  }
  return rows;
}

// In multiply-adds on the busiest thread. A band of 0 stands for one link after another.
double Bands::estimate_cost(int64_t band) const {
  // What an element costs by passing through the outer cache, and by being finished at all.
  constexpr double kFarElement = 14;
  constexpr double kAnyElement = 12;
  const int64_t threads = target_.threads;
  const int64_t bands = band > 0 ? ceil_div(height_of(links_.size() - 1), band) : 1;
  const Extents rows = rows_for(band);
  double cost = 0;
  double bytes = 0;
  double between = 0;
  for (size_t i = 0; i < links_.size(); ++i) {
    const Value& output = links_[i].output;
    const int64_t line = output.count() / samples_ / height_of(i);
    const auto elements = static_cast<double>(line * (band > 0 ? rows[i] : height_of(i)));
    const auto size = static_cast<double>(size_of(output.dtype()));
    cost +=
        elements * (static_cast<double>(count_points(links_[i].reduction().depth)) + kAnyElement);
    bytes += elements * size;
    if (i + 1 < links_.size()) between += elements * size / 4;
  }
  const double overflow = bytes / static_cast<double>(target_.l2_cache_bytes) - 0.6;
  cost += kFarElement * between * (band > 0 ? std::clamp(overflow, 0., 1.) : 1);
  if (band == 0) return cost * static_cast<double>(samples_) / static_cast<double>(threads);
  // Tiles fit a band less well, and its kernels cannot fetch ahead for the next.
  return cost * static_cast<double>(ceil_div(bands * samples_, threads)) *
         (1.25 + 0.1 / static_cast<double>(band));
}

Extents Bands::heights() const {
  constexpr size_t kMostOptions = 6;
  // Winograd's roundings depend on where a tile lies, so its bands must not overlap, and should
  // hold whole tiles.
  const bool may_transform = std::ranges::any_of(links_, [](const Link& link) {
    const auto* contraction = std::get_if<Contraction>(&link.anchor);
    return contraction != nullptr && suits_winograd(*contraction);
  });
  const int64_t height = height_of(links_.size() - 1);
  std::vector<int64_t> options;
  for (int64_t count = 2; 2 * count <= height; ++count) {
    const int64_t band = ceil_div(height, count);
    if (may_transform && (height % band != 0 || band % 4 != 0)) continue;
    if (options.empty() || options.back() != band) options.push_back(band);
  }
  const auto cost = [&](int64_t band) { return estimate_cost(band); };
  std::ranges::stable_sort(options, {}, cost);
  options.resize(std::min(options.size(), kMostOptions));
  return options;
}

bool Bands::are_likely_to_pay() const {
  // Each band reads all the weights again.
  const auto has_far_weights = [&](const Link& link) {
    const auto* contraction = std::get_if<Contraction>(&link.anchor);
    if (contraction == nullptr) return false;
    const Value& weights = contraction->weight.source();
    return weights.count() * size_of(weights.dtype()) > target_.l2_cache_bytes / 4;
  };
  if (std::ranges::any_of(links_, has_far_weights)) return false;
  const Extents options = heights();
  return !options.empty() && estimate_cost(options.front()) < estimate_cost(0);
}

}  // namespace ingot::cpu
