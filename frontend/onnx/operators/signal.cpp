// Fourier transforms, as products with a table, and the windows and filters that go with them.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

Tensor table_of(TensorBuilder& b, DType type, const Extents& extents) {
  b.reserve_table(extents);
  return {type, extents};
}

struct Transform {
  int64_t length;
  bool is_inverse = false;
  /// The spectrum is only the half that a real signal needs.
  bool is_onesided = false;

  int64_t half() const { return length / 2 + 1; }
  bool gives_real() const { return is_inverse && is_onesided; }
  int64_t outputs() const { return is_onesided && !is_inverse ? half() : length; }
  int64_t output_parts() const { return gives_real() ? 1 : 2; }

  /// What input `index` is multiplied by besides its rotation.
  double weight(int64_t index) const {
    const bool has_mirror_image = gives_real() && index > 0 && 2 * index < length;
    return is_inverse ? (has_mirror_image ? 2 : 1) / static_cast<double>(length) : 1;
  }
};

/// A complex factor. A full circle has as many `turns` as the transform is long.
struct Rotation {
  int64_t turns;
  double scale = 1;
};

/// [groups, inputs, their parts, outputs with their parts]. A number's parts are real, then
/// imaginary.
struct TableShape {
  int64_t groups;
  int64_t inputs;
  int64_t input_parts;
  int64_t outputs;
  int64_t output_parts;
};

/// `rotation_of` takes a group, an input and an output.
Value rotation_table(TensorBuilder& b, const Transform& transform, DType type, TableShape shape,
                     const std::function<Rotation(int64_t, int64_t, int64_t)>& rotation_of) {
  const int64_t columns = shape.outputs * shape.output_parts;
  const Tensor table = table_of(b, type, {shape.groups, shape.inputs, shape.input_parts, columns});
  for (int64_t row = 0; row < shape.groups * shape.inputs; ++row) {
    for (int64_t k = 0; k < shape.outputs; ++k) {
      const auto [turns, scale] = rotation_of(row / shape.inputs, row % shape.inputs, k);
      const double angle = kTurn * static_cast<double>(turns % transform.length) /
                           static_cast<double>(transform.length);
      const double real = std::cos(angle) * scale;
      const double imaginary = std::sin(transform.is_inverse ? angle : -angle) * scale;
      const std::array<double, 4> factors = {real, imaginary, -imaginary, real};
      for (int64_t from = 0; from < shape.input_parts; ++from) {
        for (int64_t to = 0; to < shape.output_parts; ++to) {
          table.set((row * shape.input_parts + from) * columns + k * shape.output_parts + to,
                    Scalar::of_float(type, factors.at(2 * from + to)));
        }
      }
    }
  }
  return b.constant(table);
}

/// One product with a table. `x` is [..., inputs, parts].
Value transform_directly(TensorBuilder& b, const Value& x, const Transform& transform) {
  const Shape leading = part(x.shape(), 0, x.rank() - 2);
  const TableShape shape{1, x.extents().end()[-2], x.extents().back(), transform.outputs(),
                         transform.output_parts()};
  const Value table =
      rotation_table(b, transform, x.dtype(), shape, [&](int64_t /*group*/, int64_t n, int64_t k) {
        return Rotation{n * k, transform.weight(n)};
      });
  const int64_t depth = shape.inputs * shape.input_parts;
  const Value product = matmul(b, reshape(b, x, chain(leading, {depth})),
                               reshape(b, table, {depth, shape.outputs * shape.output_parts}));
  return reshape(b, product, chain(leading, {shape.outputs, shape.output_parts}));
}

/// One step of Cooley and Tukey's algorithm, for a length of `coarse` times `fine`. The first
/// product transforms the inputs that lie `fine` apart, and the second, whose table holds the
/// twiddle factors too, combines those.
Value transform_in_two_steps(TensorBuilder& b, const Value& x, const Transform& transform,
                             int64_t coarse) {
  const int64_t fine = transform.length / coarse;
  const int axis = x.rank() - 2;
  const Shape leading = part(x.shape(), 0, axis);
  const int64_t inputs = x.extents()[axis];
  const int64_t parts = x.extents().back();
  const Value padded =
      b.compute(replaced(x.shape(), axis, transform.length), [&](const Indices& i) {
        const Expr& n = i[axis];
        const Expr element = x(replaced(i, axis, minimum(n, inputs - 1)));
        const Expr has_mirror_image =
            boolean(transform.gives_real()) & gt(n, 0) & lt(2 * n, transform.length);
        return select(lt(n, inputs), select(has_mirror_image, element * 2, element), 0);
      });

  const Value first = rotation_table(
      b, transform, x.dtype(), {1, coarse, parts, coarse, 2},
      [&](int64_t /*group*/, int64_t n, int64_t k) { return Rotation{n * k * fine}; });
  const Value halfway = b.compute(chain(leading, {fine, 2 * coarse}), [&](const Indices& i) {
    return reduce(Op::Add, Shape{coarse, parts}, [&](const Indices& k) {
      return padded(chain(part(i, 0, axis), {k[0] * fine + i[axis], k[1]})) *
             first({0, k[0], k[1], i.back()});
    });
  });

  const TableShape shape{coarse, fine, 2, ceil_div(transform.outputs(), coarse),
                         transform.output_parts()};
  const Value second =
      rotation_table(b, transform, x.dtype(), shape, [&](int64_t group, int64_t n, int64_t k) {
        return Rotation{n * (group + k * coarse), transform.weight(0)};
      });
  const Value spectrum =
      b.compute(chain(leading, {coarse, second.extents().back()}), [&](const Indices& i) {
        return reduce(Op::Add, Shape{fine, 2}, [&](const Indices& k) {
          return halfway(chain(part(i, 0, axis), {k[0], i[axis] * 2 + k[1]})) *
                 second({i[axis], k[0], k[1], i.back()});
        });
      });
  return b.compute(chain(leading, {transform.outputs(), shape.output_parts}),
                   [&](const Indices& i) {
                     const Expr column = floor_div(i[axis], coarse) * shape.output_parts + i.back();
                     return spectrum(chain(part(i, 0, axis), {floor_mod(i[axis], coarse), column}));
                   });
}

/// The factor of `length` that is nearest above its root, or 0 if two steps would not pay.
int64_t coarse_factor(int64_t length) {
  constexpr int64_t kShortestLength = 256;
  constexpr int64_t kLeastFactor = 4;
  if (length < kShortestLength) return 0;
  for (auto fine = static_cast<int64_t>(std::sqrt(length)); fine >= kLeastFactor; --fine) {
    if (length % fine == 0) return length / fine;
  }
  return 0;
}

/// Along the last dimension but one of `x`, which is cut or padded to the transform's length.
Value fourier(TensorBuilder& b, const Value& x, const Transform& transform) {
  const int axis = x.rank() - 2;
  const int64_t parts = static_size(x.shape().back());
  if (parts != 1 && parts != 2)
    refuse_shapes("the last dimension is {}, but must be 1 or 2.", parts);
  if (transform.length < 1 || transform.length > kMaxTableElements) {
    refuse("the length {} is out of range.", transform.length);
  }
  const int64_t inputs = std::min(static_size(x.shape()[axis]),
                                  transform.gives_real() ? transform.half() : transform.length);
  const Value used = slice(b, x, axis, 0, inputs);
  const int64_t coarse = inputs > 0 ? coarse_factor(transform.length) : 0;
  return coarse > 0 ? transform_in_two_steps(b, used, transform, coarse)
                    : transform_directly(b, used, transform);
}

Results import_dft(Call& call, TensorBuilder& b) {
  // Summed directly in float32, small components would drown in the rounding of large ones.
  const Value x = convert(b, call.input(0, Types::Float), DType::Float64);
  int64_t given_axis = call.opset() < 20 ? call.integer("axis", 1) : -2;
  if (call.has_input(2)) given_axis = call.constant_integer(2);
  const int axis = normal_axis(given_axis, x.rank());
  if (axis == x.rank() - 1)
    refuse("the last dimension holds a number's parts, and cannot be the axis.");
  Transform transform = {static_size(x.shape()[axis]), call.flag("inverse"), call.flag("onesided")};
  if (transform.gives_real()) transform.length = 2 * (transform.length - 1);
  if (call.has_input(1)) transform.length = call.constant_integer(1);
  const Value y = fourier(b, move_axis(b, x, axis, x.rank() - 2), transform);
  return call.narrow(move_axis(b, y, x.rank() - 2, axis));
}

Results import_stft(Call& call, TensorBuilder& b) {
  Value signal = call.real(0);
  // PyTorch leaves out the last dimension of a real signal.
  if (signal.rank() == 2) signal = unsqueeze(b, signal, 2);
  expect_rank(signal, 3, "the signal");
  const Dim samples = signal.shape()[1];
  const int64_t step = call.constant_integer(1);
  Value window = call.has_input(2) ? call.real(2) : Value();
  const int64_t length = call.has_input(3)
                             ? call.constant_integer(3)
                             : static_size(window ? merged(b, window.shape()) : samples);
  b.require(
      boolean(step >= 1 && step <= kMaxElements && length >= 1) & le(length, samples.extent()),
      "frames of {} in steps of {} do not fit {} samples.", length, step,
      to_string(Shape{samples}));
  if (window) window = conform(b, window, {length}, "the window");
  const Dim count = b.dimension(floor_div(samples.extent() - length, step) + 1, samples.bound);
  const Shape shape = {signal.shape()[0], count, length, signal.shape()[2]};
  const Value frames = b.compute(shape, [&](const Indices& i) {
    const Expr sample = signal({i[0], i[1] * step + i[2], i[3]});
    return window ? sample * window({i[2]}) : sample;
  });
  return call.narrow(fourier(b, frames, {length, false, call.flag("onesided", true)}));
}

/// a0 - a1 cos(x) + a2 cos(2x) over one period.
Value cosine_window(Call& call, TensorBuilder& b, double a0, double a1, double a2) {
  const int64_t size = call.constant_integer(0);
  const Tensor table = table_of(b, call.dtype("output_datatype", DType::Float32), {size});
  const auto period = static_cast<double>(call.flag("periodic", true) ? size : size - 1);
  for (int64_t n = 0; n < size; ++n) {
    const double x = kTurn * static_cast<double>(n) / period;
    table.set(n, Scalar::of_float(table.dtype(), a0 - a1 * std::cos(x) + a2 * std::cos(2 * x)));
  }
  return b.constant(table);
}

Results import_hann_window(Call& call, TensorBuilder& b) {
  return cosine_window(call, b, 0.5, 0.5, 0);
}

Results import_hamming_window(Call& call, TensorBuilder& b) {
  if (call.opset() < 29) return cosine_window(call, b, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(call, b, call.number("alpha", 0.54F), call.number("beta", 0.46F), 0);
}

Results import_blackman_window(Call& call, TensorBuilder& b) {
  return cosine_window(call, b, 0.42, 0.5, 0.08);
}

Results import_mel_weight_matrix(Call& call, TensorBuilder& b) {
  const int64_t bands = call.constant_integer(0);
  const int64_t length = call.constant_integer(1);
  if (length < 0) refuse("the length {} is out of range.", length);
  const DType type = call.dtype("output_datatype", DType::Float32);
  const Shape shape = {length / 2 + 1, bands};
  file::checked_count(bounds_of(shape));
  const auto real = [](const Expr& number) { return cast(DType::Float64, number); };
  const Expr rate = real(call.scalar(2, Types::Integer));
  // The mel scale is linear in this logarithm.
  const auto pitch = [&](int position) {
    return unary(Op::Log, real(call.scalar(position, Types::Float)) / 700 + 1);
  };
  const Expr lowest = pitch(3);
  const Expr step = (pitch(4) - lowest) / (bands + 2);
  const Value edges = b.compute({bands + 2}, [&](const Indices& i) {
    const Expr hertz = (unary(Op::Exp, lowest + real(i[0]) * step) - 1) * 700;
    return unary(Op::Floor, hertz * (length + 1) / rate);
  });
  return b.compute(shape, [&](const Indices& i) {
    const Expr bin = real(i[0]);
    const Expr centre = edges({i[1] + 1});
    const Expr foot = select(lt(bin, centre), edges({i[1]}), edges({i[1] + 2}));
    const Expr slope = select(eq(foot, centre), 0, maximum((bin - foot) / (centre - foot), 0));
    return cast(type, select(eq(bin, centre), 1, slope));
  });
}

}  // namespace

Operators signal_operators() {
  constexpr std::string_view kSize = "`size` is constant.";
  return {
      {"BlackmanWindow", 17, import_blackman_window, kSize},
      {"DFT", 17, import_dft,
       "`dft_length` and `axis` are constant. A length with no factors near its root costs its "
       "square, "
       "and the table's limit holds a prime one to between 2896 and 5791."},
      {"HammingWindow", 17, import_hamming_window, kSize},
      {"HannWindow", 17, import_hann_window, kSize},
      {"MelWeightMatrix", 17, import_mel_weight_matrix,
       "`num_mel_bins` and `dft_length` are constant."},
      {"STFT", 17, import_stft, "`frame_step` and `frame_length` are constant. Otherwise as DFT."},
  };
}

}  // namespace ingot
