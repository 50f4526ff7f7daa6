// Pooling and depthwise convolutions. A thread takes a vector of channels for a strip of
// neighbouring positions, which share their loads.

#include <algorithm>

#include "codegen/cuda/templates/templates.h"
#include "codegen/cuda/templates/threads.h"
#include "codegen/schedule/epilogue.h"
#include "codegen/schedule/weight_packing.h"
#include "graph/analysis/iteration_space.h"
#include "support/arithmetic.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kMostUnrolledTaps = 7;

class WindowKernel {
 public:
  WindowKernel(TemplateContext& context, const Window& window)
      : context_(context),
        builder_(context.builder),
        window_(window),
        epilogue_(builder_, window, context.task.outputs()[0]) {
    const Expr term = with_channels_last(builder_, window.reduction.operand(0), window);
    data_ = builder_.lower(window.data);
    term_ = builder_.lower(substitute(term, {{window.data, element_}}));
  }

  void emit() {
    std::vector<Axis> outer = window_.batch;
    outer.insert(outer.end(), window_.rows.begin(), window_.rows.end() - 1);
    const int64_t width = window_.rows.back().bound();
    const int64_t columns = window_.column.bound();
    const int widest = vector_lanes(window_.data.dtype(), columns);
    const auto lanes =
        static_cast<int>(context_.chooser.choose("lanes", powers_of_two(1, widest), widest));

    const int64_t vectors = count_points(outer) * width * columns / lanes;
    const int64_t spare = vectors / (context_.target.gpu->multiprocessors * 1024);
    const int64_t longest = std::min<int64_t>(width, 4);
    const int64_t strip = context_.chooser.choose("strip", powers_of_two(1, longest),
                                                  spare >= 2 && longest >= 2 ? 2 : 1);

    Extents extents = bounds_of(outer);
    extents.insert(extents.end(), {ceil_div(width, strip), columns / lanes});
    for_each_thread(context_, "threads", extents, [&](const Indices& point) {
      Substitution position;
      for (size_t d = 0; d < outer.size(); ++d) {
        position.emplace(outer[d].variable, builder_.let("at", point[d]));
      }
      const Expr start = builder_.let("start", block_start(point[outer.size()], strip, width));
      emit_strip(position, start, strip,
                 {window_.column.variable, builder_.let("column", point.back()) * lanes, lanes});
    });
  }

 private:
  void emit_strip(const Substitution& position, const Expr& start, int64_t strip,
                  const Lanes& lanes) {
    const Op combiner = window_.reduction.combiner();
    const DType type = accumulator_type(window_.reduction.dtype());
    const Expr& along = window_.rows.back().variable;
    std::vector<Expr> totals;
    while (std::ssize(totals) < strip) {
      totals.push_back(
          builder_.local("total", broadcast(Expr(identity_of(combiner, type)), lanes.count)));
    }
    std::vector<Axis> looped = window_.depth;
    Axis unrolled("tap", 1);
    if (looped.back().bound() <= kMostUnrolledTaps) {
      unrolled = looped.back();
      looped.pop_back();
    }
    builder_.loops(looped, [&](const Indices& taps) {
      Substitution here = position;
      for (size_t d = 0; d < looped.size(); ++d) here[looped[d].variable] = taps[d];
      Substitution loaded;
      for (int64_t tap = 0; tap < unrolled.bound(); ++tap) {
        here[unrolled.variable] = tap;
        for (int64_t i = 0; i < strip; ++i) {
          here[along] = start + i;
          const auto [data, is_new] = loaded.try_emplace(substitute(data_, here));
          if (is_new) data->second = builder_.let("data", vectorize(data->first, lanes));
          const Expr term = vectorize(substitute(term_, here), lanes, {{element_, data->second}});
          builder_.assign(totals[i], accumulate(combiner, totals[i], cast(type, term)));
        }
      }
    });
    for (int64_t i = 0; i < strip; ++i) {
      epilogue_.at(position)
          .at({{along, start + i}})
          .store(lanes.first, cast(window_.reduction.dtype(), totals[i]));
    }
  }

  TemplateContext& context_;
  KernelBuilder& builder_;
  const Window& window_;
  Epilogue epilogue_;
  /// Stands for `data_` in `term_`.
  Expr element_ = variable("element", window_.data.dtype());
  Expr data_;
  Expr term_;
};

}  // namespace

bool emit_window(TemplateContext& context) {
  const auto* window = std::get_if<Window>(&context.task.structure);
  if (window == nullptr || !window->is_static()) return false;
  WindowKernel(context, *window).emit();
  return true;
}

}  // namespace ingot::cuda
