// A dilated convolution is a dense one on each set of pixels that lie a dilation apart. Laid side
// by side, those sets form a mosaic, which Winograd's algorithm takes like any image.

#include "codegen/cpu/templates/bilinear/algorithms.h"
#include "codegen/cpu/templates/nest_loops.h"
#include "codegen/cpu/templates/templates.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kTaps = 3;

/// One side of the mosaic. Piece p has the outputs p, p + dilation and so on, and then a gap.
class Side {
 public:
  Side(KernelBuilder& builder, const Contraction& c, const WindowAxis& axis)
      : dilation_(axis.dilation),
        outputs_(axis.position.bound()),
        pieces_(std::min(dilation_, outputs_)) {
    // Where the first and the last inputs of every piece are padding, neighbours share them.
    const auto is_zero = [&](int64_t first, int64_t tap) {
      const Substitution edge = {{axis.position.variable, first + index_variable("p", pieces_)},
                                 {axis.tap.variable, tap}};
      return builder.lower(substitute(c.data, edge)) == literal(c.data.dtype(), 0);
    };
    gap_ = is_zero(0, 0) && is_zero(outputs_ - pieces_, kTaps - 1) ? 1 : kTaps - 1;
  }

  int64_t length() const { return outputs_ + (pieces_ - 1) * gap_; }
  double growth() const { return static_cast<double>(length()) / static_cast<double>(outputs_); }

  Expr place_of(const Expr& output) const {
    return start_of(floor_mod(output, dilation_)) + floor_div(output, dilation_);
  }

  /// The output whose first tap reads the input at `place`. It may lie past the last output.
  Expr output_at(const Expr& place) const {
    const Expr among_long = floor_div(place, short_piece() + 1);
    const Expr among_short = floor_div(place - long_pieces(), short_piece());
    const Expr piece = minimum(maximum(among_long, among_short), pieces_ - 1);
    return piece + (place - start_of(piece)) * dilation_;
  }

 private:
  int64_t short_piece() const { return outputs_ / dilation_ + gap_; }
  /// The first pieces have one output more.
  int64_t long_pieces() const { return outputs_ % dilation_; }
  Expr start_of(const Expr& piece) const {
    return piece * short_piece() + minimum(piece, long_pieces());
  }

  int64_t dilation_;
  int64_t outputs_;
  int64_t pieces_;
  int64_t gap_;
};

class Mosaic {
 public:
  Mosaic(TemplateContext& context, const Contraction& c)
      : context_(context),
        builder_(context.builder),
        c_(c),
        y_(c.window_axes[0]),
        x_(c.window_axes[1]),
        rows_(builder_, c, y_),
        columns_(builder_, c, x_) {
    for (const Axis& axis : c.rows) {
      if (axis.variable != y_.position.variable && axis.variable != x_.position.variable)
        outer_.push_back(axis);
    }
    for (const Axis& axis : c.depth) {
      if (axis.variable != y_.tap.variable && axis.variable != x_.tap.variable) channel_ = axis;
    }
  }

  bool pays() const {
    constexpr double kMostGrowth = 2.5;
    constexpr int64_t kFewestChannels = 32;
    constexpr double kWeightGrowth = 4;
    return rows_.growth() * columns_.growth() <= kMostGrowth &&
           std::min(channel_->bound(), c_.column.bound()) >= kFewestChannels &&
           context_.limits.max_weight_growth >= kWeightGrowth;
  }

  void emit() { finish(convolve(gather())); }

 private:
  std::vector<Axis> axes_with(const Axis& y, const Axis& x, const Axis& last) const {
    std::vector<Axis> axes = outer_;
    axes.insert(axes.end(), {y, x, last});
    return axes;
  }

  Indices at(const Expr& y, const Expr& x, const Axis& last) const {
    Indices indices = indices_of(outer_);
    indices.insert(indices.end(), {y, x, last.index()});
    return indices;
  }

  Value in_scratch(const std::string& name, const std::vector<Axis>& axes) {
    const Value tensor(name, DType::Float32, static_shape(bounds_of(axes)));
    const Value buffer = builder_.shared_scratch(name, tensor.dtype(), tensor.count());
    builder_.give_storage(tensor, [=](const Indices& indices) {
      return KernelBuilder::Location{buffer, flatten(indices, row_major_strides(tensor.extents()))};
    });
    return tensor;
  }

  void fill(const Value& tensor, const Indices& indices, const std::vector<Axis>& axes,
            const Expr& value) {
    const KernelBuilder::Location to = builder_.locate(tensor, indices);
    emit_parallel_nest(context_, {axes, to.buffer, to.index, builder_.lower(value)});
  }

  Value gather() {
    const Axis y("y", rows_.length() + kTaps - 1);
    const Axis x("x", columns_.length() + kTaps - 1);
    const std::vector<Axis> axes = axes_with(y, x, *channel_);
    Indices source = c_.data.operands();
    source[y_.dimension] = rows_.output_at(y.index()) + y_.offset;
    source[x_.dimension] = columns_.output_at(x.index()) + x_.offset;
    const Value mosaic = in_scratch("mosaic", axes);
    fill(mosaic, indices_of(axes), axes, c_.data.source()(source));
    return mosaic;
  }

  Value convolve(const Value& mosaic) {
    const Axis y("y", rows_.length());
    const Axis x("x", columns_.length());
    const Expr data = mosaic(at(y.index() + y_.tap.index(), x.index() + x_.tap.index(), *channel_));
    const Compute dense{axes_with(y, x, c_.column), substitute(c_.reduction, {{c_.data, data}})};
    const Value sums = in_scratch("sums", dense.axes);
    const Task task = make_task({Node{dense, {sums}, {}}}, match_contraction(dense).value());
    TemplateContext context{task,     context_.target,        context_.limits, context_.chooser,
                            builder_, context_.shared_packing};
    emit_contraction(context);
    return sums;
  }

  void finish(const Value& sums) {
    const Expr sum = sums(
        at(rows_.place_of(y_.position.index()), columns_.place_of(x_.position.index()), c_.column));
    fill(context_.task.outputs()[0], c_.output_index,
         axes_with(y_.position, x_.position, c_.column),
         substitute(c_.body, {{c_.reduction, sum}}));
  }

  TemplateContext& context_;
  KernelBuilder& builder_;
  const Contraction& c_;
  const WindowAxis& y_;
  const WindowAxis& x_;
  Side rows_;
  Side columns_;
  /// The samples.
  std::vector<Axis> outer_;
  std::optional<Axis> channel_;
};

}  // namespace

bool is_dilated(const Contraction& contraction) {
  return std::ranges::any_of(contraction.window_axes,
                             [](const WindowAxis& axis) { return axis.dilation > 1; });
}

bool emit_as_mosaic(TemplateContext& context, const Contraction& contraction) {
  if (context.target.precision == Precision::BFloat16 || !symbols_of(context.task).empty())
    return false;
  Mosaic mosaic(context, contraction);
  if (context.chooser.choose("mosaic", {0, 1}, mosaic.pays() ? 1 : 0) == 0) return false;
  mosaic.emit();
  return true;
}

}  // namespace ingot::cpu
