// Resize and Upsample, one dimension at a time, from tables that are worked out here.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

struct Method {
  std::string_view mode;
  std::string_view coordinates = "asymmetric";
  /// Before opset 11: down when enlarging, and up when shrinking.
  std::string_view rounding = "legacy";
  double cubic_coefficient = -0.75;
  bool excludes_outside = false;
  bool antialiases = false;
  double extrapolation = 0;

  bool crops() const { return coordinates == "tf_crop_and_resize"; }
};

/// What happens to one dimension.
struct Scaling {
  int axis = 0;
  int64_t input = 0;
  int64_t output = 0;
  /// The scale, as a fraction so that one which comes from sizes is exact.
  double numerator = 1;
  double denominator = 1;
  double crop_start = 0;
  double crop_end = 1;

  double scale() const { return numerator / denominator; }
};

Method read_method(Call& call) {
  if (call.opset() < 11) return {.mode = call.choice("mode", {"nearest", "linear"})};
  return {
      .mode = call.choice("mode", {"nearest", "linear", "cubic"}),
      .coordinates =
          call.choice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                       "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      .rounding =
          call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      .cubic_coefficient = call.number("cubic_coeff_a", -0.75),
      .excludes_outside = call.flag("exclude_outside"),
      .antialiases = call.flag("antialias"),
      .extrapolation = call.number("extrapolation_value", 0),
  };
}

/// Where output `index` lies in the input.
double coordinate(const Method& method, const Scaling& scaling, int64_t index) {
  const auto x = static_cast<double>(index);
  const auto input = static_cast<double>(scaling.input);
  const auto output = static_cast<double>(scaling.output);
  const std::string_view name = method.coordinates;
  const auto unscaled = [&](double position) {
    const double exact = position * scaling.denominator / scaling.numerator;
    // A scale such as 0.6 is stored a little off. Rounding the quotient alike restores the ties.
    const bool decides_ties = method.mode == "nearest" && scaling.denominator == 1;
    return decides_ties ? static_cast<float>(exact) : exact;
  };
  if (name == "asymmetric") return unscaled(x);
  if (name == "tf_half_pixel_for_nn") return unscaled(x + 0.5);
  if (name == "align_corners") return scaling.output == 1 ? 0 : x * (input - 1) / (output - 1);
  if (method.crops()) {
    const double span = (scaling.crop_end - scaling.crop_start) * (input - 1);
    return scaling.crop_start * (input - 1) +
           (scaling.output == 1 ? span / 2 : x * span / (output - 1));
  }
  if (name == "pytorch_half_pixel" && scaling.output == 1) return 0;
  const double offset = name == "half_pixel_symmetric" ? (input - output / scaling.scale()) / 2 : 0;
  return offset + unscaled(x + 0.5) - 0.5;
}

/// With a coordinate far outside brought nearer, so that it converts to an integer.
double usable_coordinate(const Method& method, const Scaling& scaling, int64_t index) {
  return std::clamp(coordinate(method, scaling, index), -2.0,
                    static_cast<double>(scaling.input) + 1);
}

int64_t nearest_index(const Method& method, const Scaling& scaling, int64_t index) {
  const double x = usable_coordinate(method, scaling, index);
  double rounded = std::floor(x);
  if (method.rounding == "round_prefer_floor") rounded = std::ceil(x - 0.5);
  if (method.rounding == "round_prefer_ceil") rounded = std::floor(x + 0.5);
  if (method.rounding == "ceil" || (method.rounding == "legacy" && scaling.scale() < 1)) {
    rounded = std::ceil(x);
  }
  return std::clamp<int64_t>(static_cast<int64_t>(rounded), 0, scaling.input - 1);
}

/// `table[index]`, as index arithmetic where the table is a straight line.
Element lookup(TensorBuilder& b, const Extents& table, const Scaling& scaling) {
  const int64_t rise = 2 * scaling.input;
  const int64_t run = 2 * scaling.output;
  // The offsets for which floor((index * rise + offset) / run) gives each entry.
  int64_t lowest = INT64_MIN;
  int64_t highest = INT64_MAX;
  for (int64_t index = 0; index < std::ssize(table); ++index) {
    lowest = std::max(lowest, table[index] * run - index * rise);
    highest = std::min(highest, table[index] * run + run - 1 - index * rise);
  }
  if (lowest <= highest) {
    const int64_t unit = std::gcd(rise, run);
    return [=](const Indices& i) {
      return floor_div(i[0] * (rise / unit) + floor_div(lowest, unit), run / unit);
    };
  }
  const Value entries = b.constant(Tensor::of_integers(DType::Int64, {std::ssize(table)}, table));
  return [=](const Indices& i) { return trusted_index(entries(i), scaling.input); };
}

Value resize_nearest(TensorBuilder& b, const Value& x, const Method& method,
                     const std::vector<Scaling>& scalings) {
  Shape shape = x.shape();
  std::vector<Element> sources;
  for (const Scaling& scaling : scalings) {
    b.reserve_table({scaling.output});
    Extents table(scaling.output);
    for (int64_t i = 0; i < scaling.output; ++i) table[i] = nearest_index(method, scaling, i);
    sources.push_back(lookup(b, table, scaling));
    shape[scaling.axis] = scaling.output;
  }
  return b.compute(shape, [&](Indices i) {
    for (size_t k = 0; k < scalings.size(); ++k) {
      i[scalings[k].axis] = sources[k]({i[scalings[k].axis]});
    }
    return x(i);
  });
}

double filter_weight(const Method& method, double distance) {
  const double x = std::abs(distance);
  const double a = method.cubic_coefficient;
  if (method.mode == "linear") return std::max(1 - x, 0.0);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

Value interpolate(TensorBuilder& b, const Value& x, const Method& method, const Scaling& scaling) {
  const double narrowing = method.antialiases ? std::min(scaling.scale(), 1.0) : 1;
  const auto radius =
      static_cast<int64_t>(std::ceil((method.mode == "linear" ? 1 : 2) / narrowing));
  const Extents table_shape = {scaling.output, 2 * radius};
  b.reserve_table(table_shape);
  Extents sources;
  std::vector<double> weights;
  for (int64_t index = 0; index < scaling.output; ++index) {
    const double centre = usable_coordinate(method, scaling, index);
    const int64_t first = static_cast<int64_t>(std::floor(centre)) - radius + 1;
    double total = 0;
    for (int64_t source = first; source < first + 2 * radius; ++source) {
      sources.push_back(std::clamp<int64_t>(source, 0, scaling.input - 1));
      const double weight =
          filter_weight(method, (static_cast<double>(source) - centre) * narrowing);
      total +=
          weights.emplace_back(method.excludes_outside && source != sources.back() ? 0 : weight);
    }
    for (double& weight : std::span(weights).last(2 * radius)) weight /= total != 0 ? total : 1;
  }
  const Value source_of = b.constant(Tensor::of_integers(DType::Int64, table_shape, sources));
  const Value weight_of = b.constant(Tensor::of_floats(x.dtype(), table_shape, weights));
  const int axis = scaling.axis;
  return b.compute(replaced(x.shape(), axis, scaling.output), [&](const Indices& i) {
    const auto term = [&](const Indices& k) {
      const Indices entry = {i[axis], k[0]};
      return x(replaced(i, axis, trusted_index(source_of(entry), scaling.input))) *
             weight_of(entry);
    };
    if (radius > 2) return reduce(Op::Add, Shape{2 * radius}, term);
    // Written out, a few taps are a map, which fuses with what follows.
    Expr sum = term({0});
    for (int64_t tap = 1; tap < 2 * radius; ++tap) sum = sum + term({tap});
    return sum;
  });
}

Value resize_filtered(TensorBuilder& b, const Value& x, const Method& method,
                      const std::vector<Scaling>& scalings) {
  if (x.dtype() == DType::Bool) refuse("bool can be resized only in mode 'nearest'.");
  const bool needs_double = size_of(x.dtype()) >= 4 && x.dtype() != DType::Float32;
  Value y = convert(b, x, needs_double ? DType::Float64 : DType::Float32);
  for (const Scaling& scaling : scalings) y = interpolate(b, y, method, scaling);
  if (is_integer(x.dtype())) y = map(b, y, [](const Expr& v) { return unary(Op::Round, v); });
  return convert(b, y, x.dtype());
}

Value extrapolate(TensorBuilder& b, const Value& y, const Method& method, const Scaling& scaling) {
  Extents is_outside;
  for (int64_t index = 0; index < scaling.output; ++index) {
    const double x = coordinate(method, scaling, index);
    is_outside.push_back(x < 0 || x > static_cast<double>(scaling.input - 1) ? 1 : 0);
  }
  const Value marks = b.constant(Tensor::of_integers(DType::Bool, {scaling.output}, is_outside));
  return b.compute(y.shape(), [&](const Indices& i) {
    return select(marks({i[scaling.axis]}), literal(y.dtype(), method.extrapolation), y(i));
  });
}

Value resize(TensorBuilder& b, const Value& x, const Method& method,
             std::vector<Scaling> scalings) {
  std::erase_if(scalings, [](const Scaling& s) {
    return s.scale() == 1 && s.input == s.output && s.crop_start == 0 && s.crop_end == 1;
  });
  Shape shape = x.shape();
  for (const Scaling& scaling : scalings) {
    static_size(shape[scaling.axis]);
    if (scaling.input == 0 && scaling.output > 0) {
      refuse_shapes("cannot resize from {} to {}.", scaling.input, scaling.output);
    }
    shape[scaling.axis] = scaling.output;
  }
  if (file::checked_count(bounds_of(shape)) == 0) return b.filled(shape, literal(x.dtype(), 0));
  Value y = method.mode == "nearest" ? resize_nearest(b, x, method, scalings)
                                     : resize_filtered(b, x, method, scalings);
  if (!method.crops()) return y;
  for (const Scaling& scaling : scalings) y = extrapolate(b, y, method, scaling);
  return y;
}

void check_length(size_t length, size_t axes, std::string_view what) {
  if (length != axes) refuse_shapes("{} {} do not fit {} axes.", length, what, axes);
}

std::vector<Scaling> by_scales(Call& call, const Method& method, const std::vector<int>& axes,
                               const std::vector<double>& scales) {
  const Value x = call.input(0);
  // ONNX's own code aligns the corners of the size before it is rounded down. PyTorch is known to
  // mean the rounded one, as ONNX Runtime does.
  const bool needs_whole_size =
      method.coordinates == "align_corners" && !call.producer().starts_with("pytorch");
  check_length(scales.size(), axes.size(), "scales");
  std::vector<Scaling> scalings;
  for (size_t k = 0; k < axes.size(); ++k) {
    const int64_t input = x.extents()[axes[k]];
    const float size = static_cast<float>(input) * static_cast<float>(scales[k]);
    const bool is_valid = scales[k] > 0 && size <= static_cast<float>(kMaxElements);
    if (!is_valid) refuse("the scale {} is out of range.", scales[k]);
    if (needs_whole_size && size != std::floor(size)) {
      refuse(
          "align_corners with the fractional size {} is ambiguous: ONNX and ONNX Runtime "
          "disagree on it. Export the model with sizes in place of scales.",
          size);
    }
    scalings.push_back(
        {axes[k], input, scales[k] == 1 ? input : static_cast<int64_t>(size), scales[k]});
  }
  return scalings;
}

std::vector<Scaling> by_sizes(Call& call, const Value& x, const std::vector<int>& axes,
                              std::string_view policy) {
  const Shape sizes = call.shape(3);
  check_length(sizes.size(), axes.size(), "sizes");
  std::vector<Scaling> scalings;
  for (size_t k = 0; k < axes.size(); ++k) {
    const Dim& dim = x.shape()[axes[k]];
    if (sizes[k] == dim && policy == "stretch") {
      scalings.push_back({axes[k], dim.bound, dim.bound});
      continue;
    }
    scalings.push_back({axes[k], static_size(dim), static_size(sizes[k]),
                        static_cast<double>(sizes[k].bound),
                        static_cast<double>(std::max<int64_t>(dim.bound, 1))});
  }
  if (policy == "stretch" || scalings.empty()) return scalings;
  const auto [least, most] =
      std::minmax_element(scalings.begin(), scalings.end(),
                          [](const Scaling& p, const Scaling& q) { return p.scale() < q.scale(); });
  const Scaling common = policy == "not_larger" ? *least : *most;
  for (Scaling& scaling : scalings) {
    scaling.numerator = common.numerator;
    scaling.denominator = common.denominator;
    const double size = common.scale() * static_cast<double>(scaling.input);
    scaling.output = std::llround(std::min(size, static_cast<double>(kMaxElements)));
  }
  return scalings;
}

void read_crop(Call& call, std::vector<Scaling>& scalings) {
  const std::vector<double> roi = call.constant(1, Types::Float).to_floats();
  check_length(roi.size(), 2 * scalings.size(), "numbers in roi");
  for (const double edge : roi) {
    // Further out, a coordinate could overflow and become a NaN.
    const bool is_valid = std::abs(edge) <= std::numeric_limits<float>::max();
    if (!is_valid) refuse("roi holds {}, which is out of range.", edge);
  }
  for (size_t k = 0; k < scalings.size(); ++k) {
    scalings[k].crop_start = roi[k];
    scalings[k].crop_end = roi[scalings.size() + k];
  }
}

Results import_upsample(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const Method method = read_method(call);
  const std::vector<double> scales =
      call.opset() < 9 ? call.numbers("scales") : call.constant(1, Types::Float).to_floats();
  return resize(b, x, method, by_scales(call, method, axis_range(0, x.rank()), scales));
}

Results import_resize(Call& call, TensorBuilder& b) {
  if (call.opset() < 11) return import_upsample(call, b);
  const Value x = call.input(0);
  const Method method = read_method(call);
  const std::vector<int> axes =
      call.has("axes") ? normal_axes(call.integers("axes"), x.rank()) : axis_range(0, x.rank());
  const std::string_view policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const auto is_given = [&](int position) {
    return call.has_input(position) && call.input(position).count() > 0;
  };
  const bool has_roi = is_given(1);
  const bool has_scales = is_given(2);
  if (has_scales == is_given(3)) refuse("it needs exactly one of scales and sizes.");
  if (has_scales && method.crops()) {
    refuse(
        "tf_crop_and_resize with scales is ambiguous: ONNX's text and its own code disagree on "
        "the output's size. Export the model with sizes.");
  }
  std::vector<Scaling> scalings =
      has_scales ? by_scales(call, method, axes, call.constant(2, Types::Float).to_floats())
                 : by_sizes(call, x, axes, policy);
  if (method.crops() && has_roi) read_crop(call, scalings);
  return resize(b, x, method, scalings);
}

}  // namespace

Operators resize_operators() {
  return {
      {"Resize", 10, import_resize,
       "`roi`, `scales` and `sizes` are constant. Refused as ambiguous: `scales` with "
       "tf_crop_and_resize, or with align_corners and a fractional size, unless from PyTorch."},
      {"Upsample", 7, import_upsample, "`scales` is constant.", 9},
  };
}

}  // namespace ingot
