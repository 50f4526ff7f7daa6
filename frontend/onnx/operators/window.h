#pragma once

#include "frontend/onnx/translation/call.h"

// What convolution and pooling share. Their tensors are [batch, channel, space...].
namespace ingot {

/// How a kernel slides along one spatial dimension.
struct SpatialAxis {
  Expr input = 0;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Expr pad_before = 0;
  Expr pad_after = 0;
  Expr output = 0;

  /// From the first tap to the last.
  int64_t reach() const { return (kernel - 1) * dilation + 1; }
  /// Within the padded input.
  Expr position(const Expr& output_index, const Expr& tap) const {
    return output_index * stride + tap * dilation;
  }
};

using Window = std::vector<SpatialAxis>;

/// The spatial dimensions of `x`. There is at least one.
Shape spatial_sizes(const Value& x);
/// An attribute with `count` numbers, each at least `least`, which is also the default.
Extents window_attribute(Call& call, std::string_view name, size_t count, int64_t least);

/// Reads strides, dilations and pads, and leaves the output's size open.
Window read_strides_and_pads(Call& call, const Shape& input, const Extents& kernel);
/// Reads auto_pad too. With `rounds_up`, a last window may stick out past the padding.
Window read_window(Call& call, TensorBuilder& b, const Shape& input, const Extents& kernel,
                   bool rounds_up = false);
/// The spatial sizes of `weights`, which the attribute kernel_shape may repeat.
Extents kernel_of(Call& call, const Value& weights);
/// The attribute group, checked to divide both counts of channels.
int64_t read_groups(Call& call, int64_t input_channels, int64_t output_channels);

Shape taps_of(const Window& window);
Shape outputs_of(const Window& window);
/// The spatial indices within the padded input.
Indices positions_of(const Window& window, const Indices& outputs, const Indices& taps);
/// `x` with just the padding that the window reads.
Value padded_for(TensorBuilder& b, const Value& x, const Window& window, const Expr& fill);

/// `weights` are [output channel, input channel of a group, taps...], and `bias` may be none. The
/// result has the accumulator type.
Value convolve(TensorBuilder& b, const Value& x, const Value& weights, const Value& bias,
               const Window& window, int64_t groups);
/// The same, with the window and groups that the attributes of a Conv give.
Value convolve(Call& call, TensorBuilder& b, const Value& x, const Value& weights,
               const Value& bias);

}  // namespace ingot
