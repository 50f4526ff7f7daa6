// Operators that read an image at coordinates that come from data.

#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/operators/window.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

/// One pixel's part in an interpolation, along one dimension. It counts as zero outside the image.
struct Tap {
  Expr index;
  Expr weight;
};

using Taps = std::vector<Tap>;

/// A whole number as an index. One far outside any image stays outside, and a NaN gives 0.
Expr pixel_index(const Expr& whole) {
  return clamp(cast(DType::Int64, whole), -2 * kMaxElements, 2 * kMaxElements);
}

Taps linear_taps(const Expr& x) {
  const Expr below = unary(Op::Floor, x);
  return {{pixel_index(below), 1 - (x - below)}, {pixel_index(below) + 1, x - below}};
}

Taps cubic_taps(const Expr& x) {
  const Expr a = like(x, -0.75);
  const auto near = [&](const Expr& d) { return ((a + 2) * d - (a + 3)) * d * d + 1; };
  const auto far = [&](const Expr& d) { return ((a * d - a * 5) * d + a * 8) * d - a * 4; };
  const Expr below = pixel_index(unary(Op::Floor, x));
  const Expr t = x - unary(Op::Floor, x);
  return {
      {below - 1, far(t + 1)}, {below, near(t)}, {below + 1, near(1 - t)}, {below + 2, far(2 - t)}};
}

/// The weighted pixels of `image` at `leading`, for each choice of one tap per further dimension,
/// combined.
Expr interpolate(const Value& image, const Indices& leading, const std::vector<Taps>& taps,
                 Op combiner = Op::Add) {
  if (taps.empty()) return image(leading);
  const Dim& size = image.shape()[leading.size()];
  Expr total;
  for (const auto& [index, weight] : taps.front()) {
    const Expr rest =
        interpolate(image, chain(leading, {trusted_index(index, size)}), part(taps, 1), combiner);
    const Expr term = select(le(0, index) & lt(index, size.extent()), rest * weight, 0);
    total = total.has_value() ? binary(combiner, total, term) : term;
  }
  return total;
}

/// The spatial sizes of an image that can be sampled.
Shape sampled_sizes(TensorBuilder& b, const Value& image) {
  Shape sizes = spatial_sizes(image);
  if (sizes.size() > 3) refuse("at most 3 spatial dimensions are supported.");
  b.require(gt(count_of(sizes), 0), "the image is empty.");
  return sizes;
}

/// How GridSample treats one dimension.
struct GridAxis {
  Expr size;
  bool aligns_corners;
  std::string_view padding;

  Expr in_pixels(const Expr& unit) const {
    const Expr pixels = cast(unit.dtype(), aligns_corners ? size - 1 : size);
    return aligns_corners ? (unit + 1) / 2 * pixels : ((unit + 1) * pixels - 1) / 2;
  }

  Expr padded(const Expr& index) const {
    if (padding == "zeros") return index;
    if (padding == "border" || size == Expr(1)) return clamp(index, 0, size - 1);
    // The mirrors stand on the outer pixels' centres, or on their outer edges.
    const Expr period = aligns_corners ? 2 * (size - 1) : 2 * size;
    const Expr phase = floor_mod(index, period);
    return trusted_index(minimum(phase, (aligns_corners ? period : period - 1) - phase),
                         Dim::of(size));
  }

  Taps taps(std::string_view mode, const Expr& unit) const {
    const Expr x = in_pixels(unit);
    Taps result = {{pixel_index(unary(Op::Round, x)), like(x, 1)}};
    if (mode.ends_with("linear")) result = linear_taps(x);
    if (mode.ends_with("cubic")) result = cubic_taps(x);
    for (Tap& tap : result) tap.index = padded(tap.index);
    return result;
  }
};

Results import_grid_sample(Call& call, TensorBuilder& b) {
  const Value given = call.input(0);
  const Shape sizes = sampled_sizes(b, given);
  const int64_t rank = std::ssize(sizes);
  const std::string_view mode =
      call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligns_corners = call.flag("align_corners");
  const DType type = is_float(given.dtype()) ? accumulator_type(given.dtype()) : DType::Float64;
  const Value image = convert(b, given, type);
  Value grid = convert(b, call.input(1, Types::Float), type);
  expect_rank(grid, image.rank(), "the grid");
  const Shape space = part(grid.shape(), 1, rank + 1);
  grid = conform(b, grid, chain(inserted(space, 0, image.shape()[0]), {rank}), "the grid");
  return call.narrow(b.compute(chain(part(image.shape(), 0, 2), space), [&](const Indices& i) {
    std::vector<Taps> taps;
    for (int64_t d = 0; d < rank; ++d) {
      // The grid's first coordinate is along the last dimension.
      const Expr unit = grid(chain(removed(i, 1), {rank - 1 - d}));
      taps.push_back(GridAxis{sizes[d].extent(), aligns_corners, padding}.taps(mode, unit));
    }
    return interpolate(image, part(i, 0, 2), taps);
  }));
}

/// How RoiAlign treats one dimension of its regions.
class RegionAxis {
 public:
  /// `column` is that of the regions' lower edge.
  RegionAxis(Call& call, TensorBuilder& b, const Value& regions, int column, const Dim& size,
             int64_t bins)
      : size_(size.extent()) {
    const double scale = call.number("spatial_scale", 1);
    const bool is_half_pixel =
        call.opset() >= 16 && call.choice("coordinate_transformation_mode",
                                          {"half_pixel", "output_half_pixel"}) == "half_pixel";
    const auto edge = [&](int at) {
      return map(b, take(b, regions, 1, at), [&](const Expr& v) {
        return v * like(v, scale) - like(v, is_half_pixel ? 0.5 : 0);
      });
    };
    starts_ = edge(column);
    bin_sizes_ = map(b, {starts_, edge(column + 2)}, [&](const Operands& v) {
      return (is_half_pixel ? v[1] - v[0] : maximum(v[1] - v[0], 1)) / bins;
    });
    const int64_t ratio = call.integer("sampling_ratio", 0);
    if (ratio > kMaxListLength) refuse("sampling_ratio is past the limit of {}.", kMaxListLength);
    const int64_t bound = ratio > 0 ? ratio : 4 * ceil_div(size.bound, bins) + 4;
    counts_ = map(b, bin_sizes_, [&](const Expr& v) {
      return ratio > 0 ? Expr(ratio)
                       : checked_index(maximum(pixel_index(unary(Op::Ceil, v)), 0), bound + 1);
    });
    most_ = ratio > 0
                ? Dim(ratio)
                : b.dimension(reduce_axes(b, Op::Max, counts_, {0}, ReducedAxes::Drop)({}), bound);
  }

  /// The largest number of samples in a bin.
  const Dim& most() const { return most_; }
  Expr count(const Expr& region) const { return counts_({region}); }

  /// A sample more than a pixel outside the image has no weight.
  Taps taps(const Expr& region, const Expr& bin, const Expr& sample) const {
    const Expr bin_size = bin_sizes_({region});
    const auto real = [&](const Expr& index) { return cast(bin_size.dtype(), index); };
    const Expr x =
        starts_({region}) + real(bin) * bin_size +
        (real(sample) + like(bin_size, 0.5)) * bin_size / real(maximum(count(region), 1));
    Taps result = linear_taps(clamp(x, 0, real(size_ - 1)));
    for (Tap& tap : result) tap.weight = select(ge(x, -1) & le(x, real(size_)), tap.weight, 0);
    return result;
  }

 private:
  Expr size_;
  Value starts_;
  Value bin_sizes_;
  Value counts_;
  Dim most_;
};

/// The second input, with `columns` numbers for each region.
Value read_regions(Call& call, TensorBuilder& b, int64_t columns) {
  expect_rank(call.input(1), 2, "rois");
  return conform(b, call.real(1), {call.input(1).shape()[0], columns}, "rois");
}

Results import_roi_align(Call& call, TensorBuilder& b) {
  const Value image = call.real(0);
  expect_rank(image, 4, "the input");
  const Shape sizes = sampled_sizes(b, image);
  const Value regions = read_regions(call, b, 4);
  const Dim count = regions.shape()[0];
  const Value batches = conform(b, call.input(2, Types::Integer), {count}, "batch_indices");
  const Extents bins = {call.integer("output_height", 1), call.integer("output_width", 1)};
  if (file::checked_count(bins) == 0 || image.extents()[0] == 0)
    refuse_shapes("there is nothing to pool.");
  const Op combiner = call.choice("mode", {"avg", "max"}) == "avg" ? Op::Add : Op::Max;
  const RegionAxis rows(call, b, regions, 1, sizes[0], bins[0]);
  const RegionAxis columns(call, b, regions, 0, sizes[1], bins[1]);
  return call.narrow(b.compute({count, image.shape()[1], bins[0], bins[1]}, [&](const Indices& i) {
    const Expr batch = checked_index(to_index(batches({i[0]})), image.shape()[0].extent());
    const Expr pooled = reduce(combiner, Shape{rows.most(), columns.most()}, [&](const Indices& k) {
      const std::vector<Taps> taps = {rows.taps(i[0], i[2], k[0]), columns.taps(i[0], i[3], k[1])};
      return select(lt(k[0], rows.count(i[0])) & lt(k[1], columns.count(i[0])),
                    interpolate(image, {batch, i[1]}, taps, combiner),
                    Expr(identity_of(combiner, image.dtype())));
    });
    const Expr samples = rows.count(i[0]) * columns.count(i[0]);
    return select(eq(samples, 0), 0,
                  combiner == Op::Add ? pooled / cast(image.dtype(), samples) : pooled);
  }));
}

/// For MaxRoiPool, the pixels of each bin along one dimension.
struct Bins {
  /// [region, bin]
  Value first;
  Value count;
  /// The largest count.
  Dim most;
};

/// `column` is that of the regions' lower edge.
Bins bins_along(TensorBuilder& b, const Value& regions, int column, double scale, const Dim& size,
                int64_t bins) {
  const auto border = [&](Op rounding, int64_t later) {
    return b.compute({regions.shape()[0], bins}, [&](const Indices& i) {
      const auto edge = [&](int at) {
        const Expr x = regions({i[0], at}) * literal(regions.dtype(), scale);
        const Expr away = unary(Op::Floor, unary(Op::Abs, x) + like(x, 0.5));
        return select(lt(x, 0), -away, away);
      };
      const Expr bin_size = maximum(edge(column + 2) - edge(column) + 1, 1) / bins;
      const Expr within = unary(rounding, cast(regions.dtype(), i[1] + later) * bin_size);
      return clamp(pixel_index(edge(column) + within), 0, size.extent());
    });
  };
  const Value first = border(Op::Floor, 0);
  const Value count = combine(b, Op::Sub, border(Op::Ceil, 1), first);
  const Value most = reduce_axes(b, Op::Max, count, {0, 1}, ReducedAxes::Drop);
  return {first, count, b.dimension(most({}), size.bound)};
}

Results import_max_roi_pool(Call& call, TensorBuilder& b) {
  const Value image = call.real(0);
  expect_rank(image, 4, "the input");
  const Shape sizes = sampled_sizes(b, image);
  const Value regions = read_regions(call, b, 5);
  const Dim count = regions.shape()[0];
  const Extents bins = call.integers("pooled_shape");
  if (bins.size() != 2 || file::checked_count(bins) == 0 || image.extents()[0] == 0) {
    refuse_shapes("it needs two sizes in pooled_shape, and an image.");
  }
  const double scale = call.number("spatial_scale", 1);
  const Bins rows = bins_along(b, regions, 2, scale, sizes[0], bins[0]);
  const Bins columns = bins_along(b, regions, 1, scale, sizes[1], bins[1]);
  return call.narrow(b.compute({count, image.shape()[1], bins[0], bins[1]}, [&](const Indices& i) {
    const Expr batch = checked_index(to_index(regions({i[0], 0})), image.shape()[0].extent());
    const Expr height = rows.count({i[0], i[2]});
    const Expr width = columns.count({i[0], i[3]});
    // A bin that is smaller than the largest takes its last pixel again.
    const Expr best = reduce(Op::Max, Shape{rows.most, columns.most}, [&](const Indices& k) {
      return image(
          {batch, i[1],
           trusted_index(rows.first({i[0], i[2]}) + minimum(k[0], height - 1), sizes[0]),
           trusted_index(columns.first({i[0], i[3]}) + minimum(k[1], width - 1), sizes[1])});
    });
    return select(gt(height, 0) & gt(width, 0), best, 0);
  }));
}

/// What each tap of a DeformConv sees, as [batch, channel, taps, outputs...].
Value deformed_samples(Call& call, TensorBuilder& b, const Value& image, const Window& window) {
  const int64_t rank = std::ssize(window);
  const Extents kernel = bounds_of(taps_of(window));
  const int64_t taps = product(kernel);
  const int64_t channels = static_size(image.shape()[1]);
  const int64_t groups = call.integer("offset_group", 1);
  if (groups < 1 || groups > channels || channels % groups != 0) {
    refuse_shapes("{} channels do not divide into {} offset groups.", channels, groups);
  }
  const auto per_output = [&](int position, int64_t depth, std::string_view what) {
    return conform(b, call.real(position),
                   chain(Shape{image.shape()[0], depth}, outputs_of(window)), what);
  };
  const Value offsets = per_output(2, file::checked_count({groups, taps, rank}), "the offset");
  const Value mask = call.has_input(4) ? per_output(4, groups * taps, "the mask") : Value();
  return b.compute(
      chain(Shape{image.shape()[0], channels, taps}, outputs_of(window)), [&](const Indices& i) {
        const Indices output = part(i, 3);
        const Expr entry = floor_div(i[1], channels / groups) * taps + i[2];
        const Indices places = positions_of(window, output, unflatten(i[2], kernel));
        std::vector<Taps> around;
        for (int64_t d = 0; d < rank; ++d) {
          around.push_back(linear_taps(cast(image.dtype(), places[d] - window[d].pad_before) +
                                       offsets(chain({i[0], entry * rank + d}, output))));
        }
        const Expr sample = interpolate(image, part(i, 0, 2), around);
        return mask ? sample * mask(chain({i[0], entry}, output)) : sample;
      });
}

Results import_deform_conv(Call& call, TensorBuilder& b) {
  const Value image = call.real(0);
  const Value weights = call.real(1);
  const Shape sizes = sampled_sizes(b, image);
  const Window window = read_window(call, b, sizes, kernel_of(call, weights));
  const Value samples = deformed_samples(call, b, image, window);
  // Over channels and taps together, what is left is a convolution with a kernel of one.
  const Shape shape =
      chain(Shape{image.shape()[0], merged(b, part(samples.shape(), 1, 3))}, outputs_of(window));
  const Shape pointwise =
      chain(Shape{weights.shape()[0], merged(b, part(weights.shape(), 1))}, Shape(sizes.size(), 1));
  Window unit;
  for (const SpatialAxis& spatial : window)
    unit.push_back({.input = spatial.output, .output = spatial.output});
  return call.narrow(convolve(b, reshape(b, samples, shape), reshape(b, weights, pointwise),
                              call.has_input(3) ? call.real(3) : Value(), unit,
                              read_groups(call, image.extents()[1], weights.extents()[0])));
}

}  // namespace

Operators sampling_operators() {
  constexpr std::string_view kRank = "At most 3 spatial dimensions.";
  return {
      {"DeformConv", 19, import_deform_conv, kRank},
      {"GridSample", 16, import_grid_sample, kRank},
      {"MaxRoiPool", 1, import_max_roi_pool},
      {"RoiAlign", 10, import_roi_align,
       "With `sampling_ratio` 0, a region over 4 times the image's size fails the run."},
  };
}

}  // namespace ingot
