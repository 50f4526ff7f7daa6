#include "codegen/cpu/templates/lookahead.h"

#include <algorithm>

#include "codegen/schedule/nest.h"
#include "graph/analysis/iteration_space.h"
#include "graph/ir/traverse.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kCacheLineBytes = 64;
// Working out an address takes far more instructions than a prefetch, so this many share one.
constexpr int64_t kLinesPerAddress = 8;

// Each of `lines` at `count` values of `axis`, which are `step` apart from `first`.
Indices spread(const Indices& lines, const Axis& axis, const Expr& first, int64_t count,
               int64_t step) {
  Indices result;
  for (int64_t i = 0; i < count; ++i) {
    for (const Expr& line : lines) {
      result.push_back(
          substitute(line, {{axis.variable, minimum(first + i * step, axis.bound() - 1)}}));
    }
  }
  return result;
}

}  // namespace

void Lookahead::add(const std::vector<Axis>& axes, const Expr& lowered) {
  for (const Expr& load : find_all(lowered, Op::Load)) {
    const Expr& index = load.operand(0);
    const int64_t element_bytes = size_of(load.dtype());
    if (load.source().count() * element_bytes <= least_bytes_ || depends_on_data(index)) continue;
    Region region{load.source(), axes, {index}};
    std::erase_if(region.axes, [&](const Axis& a) { return !depends_on(index, a.variable); });
    std::stable_sort(region.axes.begin(), region.axes.end(), [&](const Axis& a, const Axis& b) {
      return mean_stride(index, a) > mean_stride(index, b);
    });

    // From the innermost axis out, until one address has its share of lines.
    while (!region.axes.empty()) {
      const Axis axis = region.axes.back();
      const auto stride = std::max<int64_t>(static_cast<int64_t>(mean_stride(index, axis)), 1);
      const int64_t step = std::max<int64_t>(kCacheLineBytes / (stride * element_bytes), 1);
      const int64_t count = ceil_div(axis.bound(), step);
      const Axis group("group", ceil_div(count, kLinesPerAddress / std::ssize(region.lines)));
      const int64_t size = ceil_div(count, group.bound());
      region.lines = spread(region.lines, axis, group.index() * size * step, size, step);
      region.axes.back() = group;
      if (group.bound() > 1) break;
      region.axes.pop_back();
    }
    regions_.push_back(std::move(region));
  }
}

void Lookahead::fetch_share(const Expr& step, int64_t steps) const {
  for (const Region& region : regions_) {
    const int64_t points = count_points(region.axes);
    const auto fetch = [&](const Expr& number) {
      Indices point = unflatten(minimum(number, points - 1), bounds_of(region.axes));
      for (Expr& index : point) index = builder_->let("ahead", index);
      for (const Expr& line : region.lines) {
        builder_->prefetch(region.buffer, substitute(line, region.axes, point));
      }
    };
    const int64_t share = ceil_div(points, steps);
    const int64_t pause = std::max<int64_t>(steps / points, 1);
    const Expr first = floor_div(step, pause) * share;
    builder_->when(eq(floor_mod(step, pause), 0) & lt(first, points), [&] {
      builder_->loop("ahead", share, [&](const Expr& i) { fetch(first + i); });
    });
  }
}

bool streams_data(const TemplateContext& context) {
  int64_t bytes = 0;
  for (const auto& [tensor, strides] : context.task.strides) {
    if (!tensor.is_constant()) bytes += typical_count(tensor) * size_of(tensor.dtype());
  }
  return bytes > context.target.l2_cache_bytes * context.target.threads;
}

void prefetch_range(KernelBuilder& builder, const Expr& first, int64_t count) {
  const int64_t line = kCacheLineBytes / size_of(first.dtype());
  for (int64_t i = 0; i < count; i += line) builder.prefetch(first.source(), first.operand(0) + i);
}

}  // namespace ingot::cpu
