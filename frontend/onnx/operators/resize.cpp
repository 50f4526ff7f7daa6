// Resize and Upsample, one dimension at a time, from small tables. Those are folded into constants
// where the sizes are.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"
#include "graph/ir/polynomials.h"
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

Expr real(const Expr& number) { return cast(DType::Float64, number); }
Expr real(double number) { return literal(DType::Float64, number); }

/// What happens to one dimension. All but the sizes are float64.
struct Scaling {
  int axis = 0;
  Dim input;
  Dim output;
  /// The scale, as a fraction so that one which comes from sizes is exact.
  Expr numerator = real(1.);
  Expr denominator = real(1.);
  Expr crop_start = real(0.);
  Expr crop_end = real(1.);

  Expr scale() const { return numerator / denominator; }
  bool changes_nothing() const {
    return numerator == denominator && input == output && crop_start == real(0.) &&
           crop_end == real(1.);
  }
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
Expr coordinate(const Method& method, const Scaling& scaling, const Expr& index) {
  const Expr x = real(index);
  const Expr input = real(scaling.input.extent());
  const Expr output = real(scaling.output.extent());
  const Expr is_single = eq(scaling.output.extent(), 1);
  const std::string_view name = method.coordinates;
  const auto unscaled = [&](const Expr& position) {
    const Expr exact = position * scaling.denominator / scaling.numerator;
    // A scale such as 0.6 is stored a little off. Rounding the quotient alike restores the ties.
    const bool decides_ties = method.mode == "nearest" && scaling.denominator == real(1.);
    return decides_ties ? real(cast(DType::Float32, exact)) : exact;
  };
  if (name == "asymmetric") return unscaled(x);
  if (name == "tf_half_pixel_for_nn") return unscaled(x + real(0.5));
  if (name == "align_corners") return select(is_single, 0, x * (input - 1) / (output - 1));
  if (method.crops()) {
    const Expr span = (scaling.crop_end - scaling.crop_start) * (input - 1);
    return scaling.crop_start * (input - 1) + select(is_single, span / 2, x * span / (output - 1));
  }
  const Expr centre = unscaled(x + real(0.5));
  if (name == "half_pixel_symmetric")
    return (input - output / scaling.scale()) / 2 + centre - real(0.5);
  return select(boolean(name == "pytorch_half_pixel") & is_single, 0, centre - real(0.5));
}

/// With a coordinate far outside brought nearer, so that it converts to an integer.
Expr usable_coordinate(const Method& method, const Scaling& scaling, const Expr& index) {
  return clamp(coordinate(method, scaling, index), -2, real(scaling.input.extent() + 1));
}

Expr nearest_index(const Method& method, const Scaling& scaling, const Expr& index) {
  const Expr x = usable_coordinate(method, scaling, index);
  Expr rounded = unary(Op::Floor, x);
  if (method.rounding == "round_prefer_floor") rounded = unary(Op::Ceil, x - real(0.5));
  if (method.rounding == "round_prefer_ceil") rounded = unary(Op::Floor, x + real(0.5));
  if (method.rounding == "ceil") rounded = unary(Op::Ceil, x);
  if (method.rounding == "legacy")
    rounded = select(lt(scaling.scale(), 1), unary(Op::Ceil, x), rounded);
  return trusted_index(rounded, scaling.input);
}

/// The whole number of times that each element is repeated at every size, if there is one.
std::optional<int64_t> repeats_of(const Method& method, const Scaling& scaling) {
  const auto quotient = exact_quotient(scaling.output.extent(), scaling.input.extent());
  const int64_t factor = quotient ? quotient->as_integer().value_or(0) : 0;
  const bool is_its_scale = scaling.numerator == real(Expr(factor)) * scaling.denominator ||
                            scaling.numerator == real(scaling.output.extent());
  constexpr int64_t kMostRepeats = 1024;
  if (factor < 1 || factor > kMostRepeats || !is_its_scale || method.crops() ||
      method.coordinates == "align_corners") {
    return std::nullopt;
  }
  // The other coordinates go on alike from one element to the next, so three show them all.
  const Scaling sample{scaling.axis, 3, 3 * factor, real(Expr(factor))};
  for (int64_t index = 0; index < 3 * factor; ++index) {
    if (nearest_index(method, sample, index) != Expr(index / factor)) return std::nullopt;
  }
  return factor;
}

/// Where each output's nearest element is: as index arithmetic, where that is a straight line.
Element nearest_source(TensorBuilder& b, const Method& method, const Scaling& scaling) {
  const bool is_static = scaling.input.is_static() && scaling.output.is_static();
  if (const auto factor = is_static ? std::nullopt : repeats_of(method, scaling)) {
    return [=](const Indices& i) { return floor_div(i[0], *factor); };
  }
  b.reserve_table({scaling.output.bound});
  const Value entries = b.compute(
      {scaling.output}, [&](const Indices& i) { return nearest_index(method, scaling, i[0]); });
  Element from_table = [=](const Indices& i) { return trusted_index(entries(i), scaling.input); };
  if (!entries.is_constant()) return from_table;

  const Extents table = entries.constant().to_integers();
  const int64_t rise = 2 * scaling.input.bound;
  const int64_t run = 2 * scaling.output.bound;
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
  return from_table;
}

Value resize_nearest(TensorBuilder& b, const Value& x, const Method& method,
                     const std::vector<Scaling>& scalings) {
  Shape shape = x.shape();
  std::vector<Element> sources;
  for (const Scaling& scaling : scalings) {
    sources.push_back(nearest_source(b, method, scaling));
    shape[scaling.axis] = scaling.output;
  }
  return b.compute(shape, [&](Indices i) {
    for (size_t k = 0; k < scalings.size(); ++k) {
      i[scalings[k].axis] = sources[k]({i[scalings[k].axis]});
    }
    return x(i);
  });
}

Expr filter_weight(const Method& method, const Expr& distance) {
  const Expr x = unary(Op::Abs, distance);
  const Expr a = real(method.cubic_coefficient);
  if (method.mode == "linear") return maximum(1 - x, 0);
  return select(le(x, 1), ((a + 2) * x - (a + 3)) * x * x + 1,
                select(lt(x, 2), ((a * x - 5 * a) * x + 8 * a) * x - 4 * a, 0));
}

Value interpolate(TensorBuilder& b, const Value& x, const Method& method, const Scaling& scaling) {
  const Expr narrowing = method.antialiases ? minimum(scaling.scale(), 1) : real(1.);
  const Expr reach = to_index(unary(Op::Ceil, (method.mode == "linear" ? 1 : 2) / narrowing));
  const int64_t radius = std::min(range_through_floats(reach).high, kMaxElements);
  const Shape table = {scaling.output, 2 * radius};
  b.reserve_table(bounds_of(table));

  const Value centres = b.compute(
      {scaling.output}, [&](const Indices& i) { return usable_coordinate(method, scaling, i[0]); });
  const auto source = [&](const Indices& i) {
    const Expr first = clamp(to_index(unary(Op::Floor, centres({i[0]}))), -2, kMaxElements);
    return first - radius + 1 + i[1];
  };
  const Value source_of =
      b.compute(table, [&](const Indices& i) { return trusted_index(source(i), scaling.input); });
  const Value weights = b.compute(table, [&](const Indices& i) {
    const Expr is_excluded = boolean(method.excludes_outside) & ne(source(i), source_of(i));
    return select(is_excluded, 0,
                  filter_weight(method, (real(source(i)) - centres({i[0]})) * narrowing));
  });
  const Value weight_of =
      map(b, {weights, reduce_axes(b, Op::Add, weights, {1})},
          [&](const Operands& v) { return cast(x.dtype(), v[0] / select(eq(v[1], 0), 1, v[1])); });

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
  const Value marks = b.compute({scaling.output}, [&](const Indices& i) {
    const Expr x = coordinate(method, scaling, i[0]);
    return lt(x, 0) | gt(x, real(scaling.input.extent() - 1));
  });
  return b.compute(y.shape(), [&](const Indices& i) {
    return select(marks({i[scaling.axis]}), literal(y.dtype(), method.extrapolation), y(i));
  });
}

Value resize(TensorBuilder& b, const Value& x, const Method& method,
             std::vector<Scaling> scalings) {
  std::erase_if(scalings, std::mem_fn(&Scaling::changes_nothing));
  Shape shape = x.shape();
  for (const Scaling& scaling : scalings) {
    b.require(gt(scaling.input.extent(), 0) | eq(scaling.output.extent(), 0),
              "cannot resize from 0 to {}.", to_string(Shape{scaling.output}));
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

/// `scales` are float32.
std::vector<Scaling> by_scales(Call& call, TensorBuilder& b, const Method& method,
                               const std::vector<int>& axes, const std::vector<Expr>& scales) {
  const Value x = call.input(0);
  // ONNX's own code aligns the corners of the size before it is rounded down. PyTorch is known to
  // mean the rounded one, as ONNX Runtime does.
  const bool needs_whole_size =
      method.coordinates == "align_corners" && !call.producer().starts_with("pytorch");
  check_length(scales.size(), axes.size(), "scales");
  std::vector<Scaling> scalings;
  for (size_t k = 0; k < axes.size(); ++k) {
    const Dim& input = x.shape()[axes[k]];
    const Expr size = cast(DType::Float32, input.extent()) * scales[k];
    const Expr is_valid =
        gt(scales[k], 0) & le(cast(DType::Float32, input.bound) * scales[k], kMaxElements);
    if (is_valid == boolean(false))
      refuse("the scale {} is out of range.", scales[k].constant().as_float());
    b.require(is_valid, "a scale is out of range.");
    const Expr output = scales[k] == like(size, 1) ? input.extent() : to_index(size);
    const Expr is_clear = boolean(!needs_whole_size) | eq(size, unary(Op::Floor, size));
    if (is_clear == boolean(false)) {
      refuse(
          "align_corners with the fractional size {} is ambiguous: ONNX and ONNX Runtime "
          "disagree on it. Export the model with sizes in place of scales.",
          static_cast<float>(size.constant().as_float()));
    }
    b.require(is_clear, "align_corners with a fractional size is ambiguous.");
    const Dim dim = output == input.extent()
                        ? input
                        : call.dimension(output, call.opset() < 11 ? call.input_count() - 1 : 2);
    scalings.push_back({axes[k], input, dim, real(scales[k])});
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
      scalings.push_back({axes[k], dim, dim});
    } else {
      scalings.push_back(
          {axes[k], dim, sizes[k], real(sizes[k].extent()), real(maximum(dim.extent(), 1))});
    }
  }
  if (policy == "stretch" || scalings.empty()) return scalings;
  Scaling common = scalings.front();
  for (const Scaling& other : scalings) {
    const Expr takes_other = policy == "not_larger" ? lt(other.scale(), common.scale())
                                                    : ge(other.scale(), common.scale());
    common.numerator = select(takes_other, other.numerator, common.numerator);
    common.denominator = select(takes_other, other.denominator, common.denominator);
  }
  for (Scaling& scaling : scalings) {
    scaling.numerator = common.numerator;
    scaling.denominator = common.denominator;
    const Expr size = minimum(common.scale() * real(scaling.input.extent()), kMaxElements);
    scaling.output = call.dimension(to_index(unary(Op::Floor, size + real(0.5))), 3);
  }
  return scalings;
}

/// The elements of a short input of floats, as `type`.
std::vector<Expr> floats_at(Call& call, TensorBuilder& b, int position, DType type) {
  const Value list = call.input(position, Types::Float);
  if (!list.is_static()) refuse("the length of a list must be known at compile time.");
  if (list.count() > 2 * kMaxRank) {
    refuse_shapes("a list of {} does not fit the axes.", to_string(list.shape()));
  }
  std::vector<Expr> numbers = b.elements(list);
  for (Expr& number : numbers) number = cast(type, number);
  return numbers;
}

void read_crop(Call& call, TensorBuilder& b, std::vector<Scaling>& scalings) {
  const std::vector<Expr> roi = floats_at(call, b, 1, DType::Float64);
  check_length(roi.size(), 2 * scalings.size(), "numbers in roi");
  Expr are_valid = boolean(true);
  for (const Expr& edge : roi) {
    // Further out, a coordinate could overflow and become a NaN.
    const Expr is_valid = le(unary(Op::Abs, edge), real(double{std::numeric_limits<float>::max()}));
    if (is_valid == boolean(false))
      refuse("roi holds {}, which is out of range.", edge.constant().as_float());
    are_valid = are_valid & is_valid;
  }
  b.require(are_valid, "roi is out of range.");
  for (size_t k = 0; k < scalings.size(); ++k) {
    scalings[k].crop_start = roi[k];
    scalings[k].crop_end = roi[scalings.size() + k];
  }
}

Results import_upsample(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const Method method = read_method(call);
  std::vector<Expr> scales;
  if (call.opset() >= 9) scales = floats_at(call, b, 1, DType::Float32);
  for (const double scale : call.opset() < 9 ? call.numbers("scales") : std::vector<double>()) {
    scales.push_back(literal(DType::Float32, scale));
  }
  return resize(b, x, method, by_scales(call, b, method, axis_range(0, x.rank()), scales));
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
      has_scales ? by_scales(call, b, method, axes, floats_at(call, b, 2, DType::Float32))
                 : by_sizes(call, x, axes, policy);
  if (method.crops() && has_roi) read_crop(call, b, scalings);
  return resize(b, x, method, scalings);
}

}  // namespace

Operators resize_operators() {
  return {
      {"Resize", 10, import_resize,
       "The result's sizes are bounded. Refused as ambiguous: `scales` with "
       "tf_crop_and_resize, or with align_corners and a fractional size, unless from PyTorch."},
      {"Upsample", 7, import_upsample, "The result's sizes are bounded.", 9},
  };
}

}  // namespace ingot
