// A chain runs depth first. A work item takes one band of rows through every link, so what passes
// between them stays in the core's cache. Each link is the ordinary kernel of an anchor of that
// band's size.

#include <algorithm>
#include <numeric>
#include <utility>

#include "codegen/cpu/bands.h"
#include "codegen/cpu/templates/templates.h"
#include "codegen/schedule/nest.h"
#include "graph/ir/linear_form.h"
#include "support/arithmetic.h"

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
        bands_(context.task, context.target) {}

  void emit() {
    // A band of 0 stands for one link after another.
    Extents heights = bands_.heights();
    heights.push_back(0);
    const int64_t band = context_.chooser.choose("band_rows", heights, heights.front());
    if (band == 0) {
      for (size_t i = 0; i < links_.size(); ++i) emit_band(i, {}, context_.target.threads);
      return;
    }
    const int64_t height = bands_.height_of(links_.size() - 1);
    const Extents rows = bands_.rows_for(band);
    builder_.parallel_blocks(
        {bands_.samples(), ceil_div(height, band)}, true, [&](const Indices& item) {
          Indices starts(links_.size());
          starts.back() = builder_.let("band", block_start(item[1], band, height));
          for (size_t i = links_.size() - 1; i-- > 0;) {
            const Expr first = starts[i + 1] * bands_.reach(i).stride + bands_.reach(i).first;
            starts[i] = builder_.let("band", clamp(first, 0, bands_.height_of(i) - rows[i]));
          }
          for (size_t i = 0; i < links_.size(); ++i) {
            std::vector<Cut> cuts = {{dimension_, starts[i], rows[i]}};
            if (bands_.samples() > 1) cuts.push_back({0, item[0], 1});
            builder_.inline_phases([&] { emit_band(i, cuts, 1); });
          }
        });
  }

 private:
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
  Bands bands_;
};

}  // namespace

bool emit_chain(TemplateContext& context) {
  const auto* chain = std::get_if<Chain>(&context.task.structure);
  if (chain != nullptr) ChainKernel(context, *chain).emit();
  return chain != nullptr;
}

}  // namespace ingot::cpu
