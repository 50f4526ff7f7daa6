#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/messages.h"
#include "frontend/onnx/operators/window.h"
#include "frontend/onnx/tensors/activations.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

Value optional_bias(Call& call) {
  return call.has_input(2) ? call.input_like(2, call.input(0)) : Value();
}

Results import_conv(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Float);
  return call.narrow(convolve(call, b, x, call.input_like(1, x), optional_bias(call)));
}

/// Here `output` is the larger side, and the pads are cut from it.
Window read_transposed_window(Call& call, TensorBuilder& b, const Shape& input,
                              const Extents& kernel) {
  const std::string_view auto_pad =
      call.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  Window window = read_strides_and_pads(call, input, kernel);
  const Extents extra = window_attribute(call, "output_padding", input.size(), 0);
  Extents wanted = call.integers("output_shape", Extents());
  // Some exporters list the batch and the channels too.
  if (wanted.size() == input.size() + 2) wanted = part(wanted, 2);
  if (!wanted.empty() && wanted.size() != input.size()) {
    refuse_shapes("output_shape is {}, but the image is {}.", bracketed(wanted), to_string(input));
  }
  file::checked_count(wanted);
  for (size_t d = 0; d < window.size(); ++d) {
    SpatialAxis& spatial = window[d];
    const Expr full = (spatial.input - 1) * spatial.stride + spatial.reach() + extra[d];
    if (auto_pad == "VALID") spatial.pad_before = spatial.pad_after = 0;
    spatial.output = full - spatial.pad_before - spatial.pad_after;
    if (!wanted.empty() || auto_pad.starts_with("SAME")) {
      spatial.output = wanted.empty() ? spatial.input * spatial.stride : Expr(wanted[d]);
      // An output larger than the full one grows at its end.
      const int64_t total = static_size(Dim::of(maximum(full - spatial.output, 0)));
      spatial.pad_before = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    b.require(ge(spatial.output, spatial.input.has_symbols() ? 0 : 1),
              "the pads leave nothing of the output.");
    spatial.output = maximum(spatial.output, 0);
  }
  return window;
}

/// Along one dimension, the outputs at stride * q + phase are a plain convolution of the input with
/// every stride-th tap of the kernel, mirrored. This is that convolution, over the q that are kept.
SpatialAxis phase_convolution(const SpatialAxis& spatial) {
  SpatialAxis phase = {.input = spatial.input};
  phase.kernel = spatial.stride == 1 ? spatial.kernel : ceil_div(spatial.reach(), spatial.stride);
  phase.dilation = spatial.stride == 1 ? spatial.dilation : 1;
  const Expr first = floor_div(spatial.pad_before, spatial.stride);
  phase.pad_before = phase.reach() - 1 - first;
  phase.output = floor_div(spatial.pad_before + spatial.output - 1, spatial.stride) - first + 1;
  return phase;
}

/// As [group x phase x output channel, input channel, taps...]. `channel_digits` are the extents
/// of the parts of that first index.
Value phase_weights(TensorBuilder& b, const Value& weights, const Window& window,
                    const Window& phases, const Extents& channel_digits) {
  const int64_t depth = weights.extents()[0] / channel_digits.front();
  const Shape shape = chain(Shape{file::checked_count(channel_digits), depth}, taps_of(phases));
  return b.compute(shape, [&](const Indices& i) {
    const Indices digits = unflatten(i[0], channel_digits);
    Indices source = {digits.front() * depth + i[1], digits.back()};
    Expr exists = boolean(true);
    for (size_t d = 0; d < window.size(); ++d) {
      const SpatialAxis& spatial = window[d];
      const Expr mirrored = phases[d].kernel - 1 - i[2 + d];
      const Expr offset = mirrored * (phases[d].dilation * spatial.stride) + digits[1 + d];
      exists = exists & lt(offset, spatial.reach()) & eq(floor_mod(offset, spatial.dilation), 0);
      source.push_back(floor_div(offset, spatial.dilation));
    }
    return guard(exists, weights(source), 0);
  });
}

Results import_conv_transpose(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Float);
  Value weights = call.input_like(1, x);
  const Shape input = spatial_sizes(x);
  const Window window = read_transposed_window(call, b, input, kernel_of(call, weights));
  const int64_t groups = read_groups(call, static_size(x.shape()[1]), 0);
  const int64_t per_group = static_size(weights.shape()[1]);
  weights = conform(b, weights, replaced(weights.shape(), 0, x.shape()[1]), "the weights");

  Window phases;
  Extents channel_digits = {groups};
  for (const SpatialAxis& spatial : window) {
    phases.push_back(phase_convolution(spatial));
    channel_digits.push_back(spatial.stride);
  }
  channel_digits.push_back(per_group);
  weights = phase_weights(b, weights, window, phases, channel_digits);
  Value bias = optional_bias(call);
  if (bias) {
    const Value given = conform(b, bias, {groups * per_group}, "the bias");
    bias = b.compute({weights.shape()[0]}, [&](const Indices& i) {
      const Indices digits = unflatten(i[0], channel_digits);
      return given({digits.front() * per_group + digits.back()});
    });
  }
  const Value by_phase = call.narrow(convolve(b, x, weights, bias, phases, groups));

  const Shape shape = chain(Shape{x.shape()[0], groups * per_group}, outputs_of(window));
  return b.compute(shape, [&](const Indices& i) {
    Indices digits = {floor_div(i[1], per_group)};
    Indices place;
    for (size_t d = 0; d < window.size(); ++d) {
      const Expr position = i[2 + d] + floor_mod(window[d].pad_before, window[d].stride);
      digits.push_back(floor_mod(position, window[d].stride));
      place.push_back(floor_div(position, window[d].stride));
    }
    digits.push_back(floor_mod(i[1], per_group));
    return by_phase(chain({i[0], flatten(digits, row_major_strides(channel_digits))}, place));
  });
}

Results import_causal_conv(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Float);
  const Value weights = call.input_like(1, x);
  expect_rank(x, 3, "the input");
  expect_rank(weights, 3, "the weights");
  const bool has_silu = call.choice("activation", {"none", "silu", "swish"}) != "none";
  const Expr length = x.shape()[2].extent();
  const int64_t kernel = static_size(weights.shape()[2]);
  const int64_t dilation = call.integer("dilation", 1);
  if (kernel < 1 || dilation < 1 || dilation > kMaxElements / kernel) {
    refuse("a kernel of {} with a dilation of {} is out of range.", kernel, dilation);
  }
  const int64_t history = (kernel - 1) * dilation;
  const Shape state_shape = replaced(x.shape(), 2, history);
  const Value past = call.has_input(3)
                         ? conform(b, call.input_like(3, x), state_shape, "past_state")
                         : b.filled(state_shape, literal(x.dtype(), 0));
  const Value whole = concat(b, {past, x}, 2);
  const Window window = {
      {.input = length + history, .kernel = kernel, .dilation = dilation, .output = length}};
  Value y = convolve(b, whole, conform(b, weights, {x.shape()[1], 1, kernel}, "the weights"),
                     optional_bias(call), window, std::max<int64_t>(x.extents()[1], 1));
  if (has_silu) y = map(b, y, silu);
  return {call.narrow(y), slice(b, whole, 2, length, history)};
}

/// Sums `blocks`, [batch, channel, taps..., places...], into an image. A pixel at stride * q +
/// phase gets every stride-th tap, from the blocks at q and before it.
Value overlap_add(TensorBuilder& b, const Value& blocks, const Window& window, const Shape& image) {
  const Shape leading = part(blocks.shape(), 0, 2);
  const size_t rank = window.size();
  Shape phases;
  Shape quotients;
  Shape overlaps;
  for (const SpatialAxis& spatial : window) {
    phases.emplace_back(spatial.stride);
    quotients.push_back(Dim::of(ceil_div(spatial.pad_before + spatial.input, spatial.stride)));
    overlaps.emplace_back(spatial.stride == 1 ? spatial.kernel
                                              : ceil_div(spatial.reach(), spatial.stride));
  }
  const Value by_phase = b.compute(chain(chain(leading, phases), quotients), [&](const Indices& i) {
    return reduce(Op::Add, overlaps, [&](const Indices& k) {
      Indices taps;
      Indices places;
      Expr exists = boolean(true);
      for (size_t d = 0; d < rank; ++d) {
        const SpatialAxis& spatial = window[d];
        const Expr back = k[d] * (spatial.stride == 1 ? spatial.dilation : 1);
        const Expr offset = back * spatial.stride + i[2 + d];
        taps.push_back(floor_div(offset, spatial.dilation));
        places.push_back(i[2 + rank + d] - back);
        exists = exists & lt(offset, spatial.reach()) & eq(floor_mod(offset, spatial.dilation), 0) &
                 le(0, places[d]) & lt(places[d], spatial.output);
      }
      return guard(exists, widen(blocks(chain(chain(part(i, 0, 2), taps), places))), 0);
    });
  });
  return b.compute(chain(leading, image), [&](const Indices& i) {
    Indices phase;
    Indices quotient;
    for (size_t d = 0; d < rank; ++d) {
      phase.push_back(floor_mod(i[2 + d] + window[d].pad_before, window[d].stride));
      quotient.push_back(floor_div(i[2 + d] + window[d].pad_before, window[d].stride));
    }
    return by_phase(chain(chain(part(i, 0, 2), phase), quotient));
  });
}

Results import_col2im(Call& call, TensorBuilder& b) {
  Value columns = call.input(0, Types::Numeric);
  expect_rank(columns, 3, "the input");
  const Shape image = call.shape(1);
  const Extents block = call.constant_integers(2);
  const int64_t block_size = file::checked_count(block);
  const Window window = read_window(call, b, image, block);
  const Shape leading = {columns.shape()[0], static_size(columns.shape()[1]) / block_size};
  columns =
      conform(b, columns, replaced(columns.shape(), 2, merged(b, outputs_of(window))), "the input");
  columns = reshape(b, columns, chain(chain(leading, taps_of(window)), outputs_of(window)));
  return call.narrow(overlap_add(b, columns, window, image));
}

}  // namespace

Operators convolution_operators() {
  return {
      {"CausalConvWithState", 27, import_causal_conv},
      {"Col2Im", 18, import_col2im, "`image_shape` is bounded; `block_shape` is constant."},
      {"Conv", 1, import_conv},
      {"ConvTranspose", 1, import_conv_transpose,
       "With a stride that does not divide the kernel, "
       "or with dilation, an infinity or NaN may reach outputs up to one stride further."},
  };
}

}  // namespace ingot
