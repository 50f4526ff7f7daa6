// Fourier transforms, as products with a table, and the windows and filters that go with them.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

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

  /// What input `index` is multiplied by besides its rotation.
  double weight(int64_t index) const {
    const bool has_mirror_image = gives_real() && index > 0 && 2 * index < length;
    return is_inverse ? (has_mirror_image ? 2 : 1) / static_cast<double>(length) : 1;
  }
};

/// [inputs, their parts, outputs, their parts]. A number's parts are real, then imaginary.
Tensor transform_table(TensorBuilder& b, const Transform& transform, DType type, int64_t inputs,
                       int64_t input_parts) {
  const int64_t outputs =
      transform.is_onesided && !transform.is_inverse ? transform.half() : transform.length;
  const int64_t output_parts = transform.gives_real() ? 1 : 2;
  Tensor table = table_of(b, type, {inputs, input_parts, outputs, output_parts});
  for (int64_t n = 0; n < inputs; ++n) {
    for (int64_t k = 0; k < outputs; ++k) {
      const double angle = kTurn * static_cast<double>(n * k % transform.length) /
                           static_cast<double>(transform.length);
      const double real = std::cos(angle) * transform.weight(n);
      const double imaginary =
          std::sin(transform.is_inverse ? angle : -angle) * transform.weight(n);
      const std::array<double, 4> rotation = {real, imaginary, -imaginary, real};
      for (int64_t from = 0; from < input_parts; ++from) {
        for (int64_t to = 0; to < output_parts; ++to) {
          table.set(((n * input_parts + from) * outputs + k) * output_parts + to,
                    Scalar::of_float(type, rotation.at(2 * from + to)));
        }
      }
    }
  }
  return table;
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
  const Tensor table = transform_table(b, transform, x.dtype(), inputs, parts);
  const Shape leading = part(x.shape(), 0, axis);
  const Extents result = part(table.extents(), 2);
  const Value rows = reshape(b, slice(b, x, axis, 0, inputs), chain(leading, {inputs * parts}));
  const Value matrix = b.constant(table.reshaped({inputs * parts, result[0] * result[1]}));
  return reshape(b, matmul(b, rows, matrix), chain(leading, static_shape(result)));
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
       "`dft_length` and `axis` are constant. A matrix product, so its cost grows with the square "
       "of the length, which the table's limit holds to between 2896 and 5791."},
      {"HammingWindow", 17, import_hamming_window, kSize},
      {"HannWindow", 17, import_hann_window, kSize},
      {"MelWeightMatrix", 17, import_mel_weight_matrix,
       "`num_mel_bins` and `dft_length` are constant."},
      {"STFT", 17, import_stft, "`frame_step` and `frame_length` are constant. Otherwise as DFT."},
  };
}

}  // namespace ingot
