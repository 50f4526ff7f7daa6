#include "frontend/onnx/operators/window.h"

#include <algorithm>

#include "frontend/common/limits.h"
#include "frontend/onnx/messages.h"
#include "frontend/onnx/tensors/views.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

// Keeps the product of any such number and a size within int64.
constexpr int64_t kLargestWindowAttribute = int64_t{1} << 24;

void fit_output(TensorBuilder& b, SpatialAxis& spatial, std::string_view auto_pad, bool rounds_up) {
  if (auto_pad.starts_with("SAME")) {
    spatial.output = ceil_div(spatial.input, spatial.stride);
    const Expr total =
        maximum((spatial.output - 1) * spatial.stride + spatial.reach() - spatial.input, 0);
    spatial.pad_before = floor_div(total + (auto_pad == "SAME_UPPER" ? 0 : 1), 2);
    spatial.pad_after = total - spatial.pad_before;
    return;
  }
  if (auto_pad == "VALID") spatial.pad_before = spatial.pad_after = 0;
  const Expr room = spatial.input + spatial.pad_before + spatial.pad_after - spatial.reach();
  spatial.output = floor_div(room + (rounds_up ? spatial.stride - 1 : 0), spatial.stride) + 1;
  if (rounds_up) {
    // A last window that would start past the input's end is dropped.
    const Expr starts = ceil_div(spatial.input + spatial.pad_before, spatial.stride);
    spatial.output = maximum(spatial.output - 1, minimum(spatial.output, starts));
  }
  // An image whose size comes from data may be empty, and its result is then too.
  const bool may_be_empty = spatial.input.has_symbols() && spatial.output.range().low == 0 &&
                            spatial.input.range().low == 0;
  b.require(ge(spatial.output, may_be_empty ? 0 : 1),
            "a window of {} does not fit a size of {} with its padding.", spatial.reach(),
            to_string(Shape{Dim::of(spatial.input)}));
  spatial.output = maximum(spatial.output, 0);
}

}  // namespace

Shape spatial_sizes(const Value& x) {
  expect_least_rank(x, 3, "an input");
  return part(x.shape(), 2);
}

Extents window_attribute(Call& call, std::string_view name, size_t count, int64_t least) {
  Extents values = call.integers(name, Extents());
  if (values.empty()) values.assign(count, least);
  if (values.size() != count) {
    refuse_shapes("{} is {}, but the input needs {} numbers there.", name, bracketed(values),
                  count);
  }
  for (const int64_t value : values) {
    if (value < least || value > kLargestWindowAttribute) {
      refuse("{} is {}, but each must be within {} to {}.", name, bracketed(values), least,
             kLargestWindowAttribute);
    }
  }
  return values;
}

Window read_strides_and_pads(Call& call, const Shape& input, const Extents& kernel) {
  const size_t rank = input.size();
  if (kernel.size() != rank || std::any_of(kernel.begin(), kernel.end(), [](int64_t size) {
        return size < 1 || size > kMaxElements;
      })) {
    refuse_shapes("the kernel {} does not fit an image of {}.", bracketed(kernel),
                  to_string(input));
  }
  const Extents strides = window_attribute(call, "strides", rank, 1);
  const Extents dilations = window_attribute(call, "dilations", rank, 1);
  const Extents pads = window_attribute(call, "pads", 2 * rank, 0);
  Window window;
  for (size_t d = 0; d < rank; ++d) {
    window.push_back(
        {input[d].extent(), kernel[d], strides[d], dilations[d], pads[d], pads[rank + d]});
  }
  return window;
}

Window read_window(Call& call, TensorBuilder& b, const Shape& input, const Extents& kernel,
                   bool rounds_up) {
  const std::string_view auto_pad =
      call.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  Window window = read_strides_and_pads(call, input, kernel);
  for (SpatialAxis& spatial : window) fit_output(b, spatial, auto_pad, rounds_up);
  return window;
}

Extents kernel_of(Call& call, const Value& weights) {
  Extents kernel;
  for (const Dim& dim : spatial_sizes(weights)) kernel.push_back(static_size(dim));
  if (const Extents stated = call.integers("kernel_shape", kernel); stated != kernel) {
    refuse("kernel_shape is {}, but the weights are {}.", bracketed(stated),
           to_string(weights.shape()));
  }
  return kernel;
}

int64_t read_groups(Call& call, int64_t input_channels, int64_t output_channels) {
  const int64_t groups = call.integer("group", 1);
  if (groups < 1 || groups > kLargestWindowAttribute || input_channels % groups != 0 ||
      output_channels % groups != 0) {
    refuse_shapes("{} input and {} output channels do not divide into {} groups.", input_channels,
                  output_channels, groups);
  }
  return groups;
}

Shape taps_of(const Window& window) {
  Shape shape;
  for (const SpatialAxis& spatial : window) shape.emplace_back(spatial.kernel);
  return shape;
}

Shape outputs_of(const Window& window) {
  Shape shape;
  for (const SpatialAxis& spatial : window) shape.push_back(Dim::of(spatial.output));
  return shape;
}

Indices positions_of(const Window& window, const Indices& outputs, const Indices& taps) {
  Indices positions;
  for (size_t d = 0; d < window.size(); ++d)
    positions.push_back(window[d].position(outputs[d], taps[d]));
  return positions;
}

Value padded_for(TensorBuilder& b, const Value& x, const Window& window, const Expr& fill) {
  Shape shape = part(x.shape(), 0, 2);
  Indices offsets = {0, 0};
  for (const SpatialAxis& spatial : window) {
    const Expr read = (spatial.output - 1) * spatial.stride + spatial.reach();
    shape.push_back(Dim::of(maximum(maximum(read, spatial.pad_before + spatial.input), 0)));
    offsets.emplace_back(spatial.pad_before);
  }
  return pad(b, x, offsets, shape, fill);
}

Value convolve(TensorBuilder& b, const Value& x, const Value& weights, const Value& bias,
               const Window& window, int64_t groups) {
  const int64_t channels = static_size(weights.shape()[0]);
  const int64_t depth = static_size(weights.shape()[1]);
  if (depth * groups != static_size(x.shape()[1])) {
    refuse_shapes("the weights {} in {} groups do not fit the input {}.",
                  to_string(weights.shape()), groups, to_string(x.shape()));
  }
  const Value offsets = bias ? conform(b, bias, {channels}, "the bias") : Value();
  const Value padded = padded_for(b, x, window, integer_literal(x.dtype(), 0));
  const Shape shape = chain(Shape{x.shape()[0], channels}, outputs_of(window));
  return b.compute(shape, [&](const Indices& i) {
    const Expr sum = reduce(Op::Add, inserted(taps_of(window), 0, depth), [&](const Indices& k) {
      const Expr channel = floor_div(i[1], channels / groups) * depth + k[0];
      const Indices place = positions_of(window, part(i, 2), part(k, 1));
      return widen(padded(chain({i[0], channel}, place))) *
             cast(accumulator_type(x.dtype()), weights(inserted(k, 0, i[1])));
    });
    return offsets ? sum + widen(offsets({i[1]})) : sum;
  });
}

Value convolve(Call& call, TensorBuilder& b, const Value& x, const Value& weights,
               const Value& bias) {
  const Shape input = spatial_sizes(x);
  const Window window = read_window(call, b, input, kernel_of(call, weights));
  const bool has_channels = x.shape()[1].is_static();
  const int64_t groups = read_groups(call, has_channels ? x.extents()[1] : 0, weights.extents()[0]);
  const Shape wanted = replaced(x.shape(), 1, groups * weights.extents()[1]);
  return convolve(b, has_channels ? x : conform(b, x, wanted, "the input"), weights, bias, window,
                  groups);
}

}  // namespace ingot
