// A chain runs depth first. A work item takes one band of rows through every link, so what passes
// between them stays in the core's cache. Each link is the ordinary kernel of an anchor of that
// band's size.

#include <algorithm>
#include <numeric>
#include <utility>

#include "codegen/cpu/chains.h"
#include "codegen/cpu/templates/bilinear/algorithms.h"
#include "codegen/cpu/templates/templates.h"
#include "codegen/schedule/nest.h"
#include "graph/analysis/iteration_space.h"
#include "graph/ir/linear_form.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace ingot::cpu {
namespace {

/// Of a link's result: `count` indices of `dimension`, from `start`.
struct Cut {
  int dimension;
  Expr start;
  int64_t count;
};

/// Makes `anchor` compute only `cut`.
void narrow(KernelBuilder& builder, TiledReduction& anchor, const Cut& cut) {
  const Expr row = anchor.output_index[cut.dimension];
  const Axis part(row.name(), cut.count);
  const Substitution from_start = {{row, cut.start + part.index()}};
  // The data keeps its affine indices, in a tensor that begins with the band.
  Indices offsets;
  for (const Expr& index : anchor.data.operands())
    offsets.push_back(cut.start * stride_along(index, row).value());
  const Expr data =
      substitute(builder.shifted(anchor.data.source(), offsets)(anchor.data.operands()),
                 {{row, part.index()}});
  const Expr reduction = substitute(anchor.reduction, {{anchor.data, data}});
  Substitution in_body = from_start;
  in_body.emplace(anchor.reduction, reduction);
  anchor.body = substitute(anchor.body, in_body);
  anchor.reduction = reduction;
  anchor.data = data;
  for (Expr& index : anchor.output_index) index = substitute(index, from_start);
  *std::ranges::find(anchor.rows, row, &Axis::variable) = part;
  for (WindowAxis& window_axis : anchor.window_axes) {
    if (window_axis.position.variable == row) window_axis.position = part;
  }
  if (cut.count == 1)
    std::erase_if(anchor.rows, [](const Axis& axis) { return axis.bound() == 1; });
}

class ChainKernel {
 public:
  ChainKernel(TemplateContext& context, const Chain& chain)
      : context_(context),
        builder_(context.builder),
        links_(chain.links),
        dimension_(chain.dimension),
        samples_(dimension_ > 0 ? links_.back().output.extents()[0] : 1) {
    for (size_t i = 1; i < links_.size(); ++i) {
      reaches_.push_back(
          reach_of(context.task, links_[i].reduction(), links_[i - 1].output, dimension_).value());
    }
  }

  void emit() {
    const int64_t band = choose_band();
    if (band == 0) {
      for (size_t i = 0; i < links_.size(); ++i) emit_band(i, {}, context_.target.threads);
      return;
    }
    const int64_t height = height_of(links_.size() - 1);
    const Extents rows = rows_for(band);
    builder_.parallel_blocks({samples_, ceil_div(height, band)}, true, [&](const Indices& item) {
      Indices starts(links_.size());
      starts.back() = builder_.let("band", block_start(item[1], band, height));
      for (size_t i = links_.size() - 1; i-- > 0;) {
        const Expr first = starts[i + 1] * reaches_[i].stride + reaches_[i].first;
        starts[i] = builder_.let("band", clamp(first, 0, height_of(i) - rows[i]));
      }
      for (size_t i = 0; i < links_.size(); ++i) {
        std::vector<Cut> cuts = {{dimension_, starts[i], rows[i]}};
        if (samples_ > 1) cuts.push_back({0, item[0], 1});
        builder_.inline_phases([&] { emit_band(i, cuts, 1); });
      }
    });
  }

 private:
  int64_t height_of(size_t link) const { return links_[link].output.extents()[dimension_]; }

  /// How many rows each link computes for `band` rows of the last.
  Extents rows_for(int64_t band) const {
    Extents rows(links_.size(), band);
    for (size_t i = links_.size() - 1; i-- > 0;) {
      const auto [stride, first, last] = reaches_[i];
      rows[i] = std::min((rows[i + 1] - 1) * stride + last - first + 1, height_of(i));
    }
    return rows;
  }

  /// In multiply-adds on the busiest thread. A band of 0 stands for one link after another.
  double estimate_cost(int64_t band) const {
    // What an element costs by passing through the outer cache, and by being finished at all.
    constexpr double kFarElement = 14;
    constexpr double kAnyElement = 12;
    const int64_t threads = context_.target.threads;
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
    const double overflow = bytes / static_cast<double>(context_.target.l2_cache_bytes) - 0.6;
    cost += kFarElement * between * (band > 0 ? std::clamp(overflow, 0., 1.) : 1);
    if (band == 0) return cost * static_cast<double>(samples_) / static_cast<double>(threads);
    // Tiles fit a band less well, and its kernels cannot fetch ahead for the next.
    return cost * static_cast<double>(ceil_div(bands * samples_, threads)) *
           (1.25 + 0.1 / static_cast<double>(band));
  }

  int64_t choose_band() const {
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
    options.push_back(0);
    return context_.chooser.choose("band_rows", options, std::ranges::min(options, {}, cost));
  }

  void keep_in_scratch(const Link& link, const std::vector<Cut>& cuts) {
    Extents extents = link.output.extents();
    Indices origin(extents.size(), 0);
    for (const Cut& cut : cuts) {
      extents[cut.dimension] = cut.count;
      origin[cut.dimension] = cut.start;
    }
    std::vector<size_t> order(extents.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t d) { return link.strides[d]; });
    Extents strides(extents.size());
    int64_t count = 1;
    for (const size_t d : order) strides[d] = std::exchange(count, count * extents[d]);
    const Value buffer = builder_.shared_scratch("band", link.output.dtype(), count);
    builder_.give_storage(link.output, [=](const Indices& indices) {
      return KernelBuilder::Location{buffer, flatten(indices, strides) - flatten(origin, strides)};
    });
  }

  void emit_band(size_t number, const std::vector<Cut>& cuts, int threads) {
    Link link = links_[number];
    if (number + 1 < links_.size()) keep_in_scratch(link, cuts);
    for (const Cut& cut : cuts)
      std::visit([&](TiledReduction& anchor) { narrow(builder_, anchor, cut); }, link.anchor);
    emit_link(context_, link, number, threads, !cuts.empty() && number > 0);
  }

  TemplateContext& context_;
  KernelBuilder& builder_;
  const std::vector<Link>& links_;
  int dimension_;
  int64_t samples_;
  /// How each link but the first reads the one before.
  std::vector<Reach> reaches_;
};

}  // namespace

bool emit_chain(TemplateContext& context) {
  const auto* chain = std::get_if<Chain>(&context.task.structure);
  if (chain != nullptr) ChainKernel(context, *chain).emit();
  return chain != nullptr;
}

}  // namespace ingot::cpu
