#include "frontend/onnx/operators/normalization.h"

#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

double epsilon_of(Call& call) { return call.number("epsilon", 1e-5F); }

/// The middle element of each row of `x` along `axes`, ready for broadcasting. It is 0 in place of
/// one so large that a difference from it could overflow.
Value middle_elements(TensorBuilder& b, const Value& x, const std::vector<int>& axes) {
  Shape shape = x.shape();
  for (const int axis : axes) shape[axis] = 1;
  if (x.count() == 0) return b.filled(shape, literal(x.dtype(), 0));
  return b.compute(shape, [&](Indices i) {
    Expr exists = boolean(true);
    for (const int axis : axes) {
      i[axis] = floor_div(x.shape()[axis].extent(), 2);
      exists = exists & lt(0, x.shape()[axis].extent());
    }
    const Expr element = guard(exists, x(i), 0);
    return select(lt(unary(Op::Abs, element), like(element, 1e30)), element, 0);
  });
}

/// A row is measured from one of its own elements. The rounding of the mean then scales with the
/// row's spread and not with its offset, so a constant row is centred to exact zeros. The variance
/// is taken of the centred values, which keeps it exact beside a large mean.
struct Moments {
  Moments(TensorBuilder& b, const Value& x, const std::vector<int>& axes) {
    const Value element = middle_elements(b, x, axes);
    const Value rest = mean(b, combine(b, Op::Sub, x, element), axes);
    average = combine(b, Op::Add, element, rest);
    centred = map(b, {x, element, rest}, [](const Operands& v) { return v[0] - v[1] - v[2]; });
    variance = mean(b, combine(b, Op::Mul, centred, centred), axes);
  }

  Value average;
  Value centred;
  Value variance;
};

Value inverse_deviation(TensorBuilder& b, const Value& variance, double epsilon) {
  return map(b, variance,
             [&](const Expr& v) { return like(v, 1) / unary(Op::Sqrt, v + like(v, epsilon)); });
}

Value standardized(TensorBuilder& b, const Value& x, const std::vector<int>& axes, double epsilon) {
  const Moments moments(b, x, axes);
  return combine(b, Op::Mul, moments.centred, inverse_deviation(b, moments.variance, epsilon));
}

Value scale_and_shift(TensorBuilder& b, const Value& x, const Value& scale, const Value& shift) {
  return map(b, {x, scale, shift}, [](const Operands& v) { return v[0] * v[1] + v[2]; });
}

/// The input at `position`, which has one number per channel of `x`, ready for broadcasting.
Value per_channel(Call& call, TensorBuilder& b, int position, const Value& x) {
  const Value vector = conform(b, call.real(position), {x.shape()[1]}, "a per-channel input");
  return along_axis(b, vector, 1, x.rank());
}

Results import_batch_normalization(Call& call, TensorBuilder& b) {
  const Shape shape = call.input(0).shape();
  const Value x = shape.size() == 1 ? unsqueeze(b, call.real(0), 1) : call.real(0);
  expect_least_rank(x, 2, "the input");
  // With one output, a node of opset 6 can only be meant for inference.
  call.ignore("is_test");
  const bool is_spatial = call.flag("spatial", true);
  const double momentum = call.number("momentum", 0.9F);
  const auto parameter = [&](int position) {
    return is_spatial ? per_channel(call, b, position, x)
                      : reshape(b, call.real(position), part(x.shape(), 1));
  };
  Value average = parameter(3);
  Value variance = parameter(4);
  Items results = {Item()};
  if (call.flag("training_mode")) {
    const Moments batch(b, x, removed(axis_range(0, x.rank()), 1));
    const auto updated = [&](int position, const Value& old, const Value& observed) {
      const Value mixed = map(b, {old, observed}, [&](const Operands& v) {
        return v[0] * like(v[0], momentum) + v[1] * like(v[1], 1 - momentum);
      });
      return convert(b, flattened(b, mixed), call.input(position).dtype());
    };
    results = {Item(), updated(3, average, batch.average), updated(4, variance, batch.variance)};
    average = batch.average;
    variance = batch.variance;
  }
  const Value scale =
      combine(b, Op::Mul, parameter(1), inverse_deviation(b, variance, epsilon_of(call)));
  const Value shift = combine(b, Op::Sub, parameter(2), combine(b, Op::Mul, average, scale));
  results[0] = call.narrow(reshape(b, scale_and_shift(b, x, scale, shift), shape));
  return results;
}

Results import_instance_normalization(Call& call, TensorBuilder& b) {
  const Value x = call.real(0);
  expect_least_rank(x, 2, "the input");
  return call.narrow(scale_and_shift(b,
                                     standardized(b, x, axis_range(2, x.rank()), epsilon_of(call)),
                                     per_channel(call, b, 1, x), per_channel(call, b, 2, x)));
}

/// The first input, in a type at least as exact as the one that `stash_type` asks for.
Value stashed_input(Call& call, TensorBuilder& b) {
  const bool is_double = call.dtype("stash_type", DType::Float32) == DType::Float64;
  return is_double ? convert(b, call.real(0), DType::Float64) : call.real(0);
}

Results import_group_normalization(Call& call, TensorBuilder& b) {
  const Value x = stashed_input(call, b);
  expect_least_rank(x, 2, "the input");
  const int64_t groups = call.integer("num_groups");
  const int64_t channels = static_size(x.shape()[1]);
  if (groups < 1 || channels % groups != 0) {
    refuse_shapes("{} channels do not divide into {} groups.", channels, groups);
  }
  const Shape grouped = inserted(replaced(x.shape(), 1, groups), 2, channels / groups);
  const auto parameter = [&](int position) {
    // Opset 18 has one number per group; opset 21, one per channel.
    const int64_t per_group = call.opset() < 21 ? 1 : channels / groups;
    const Shape shape = chain(Shape{groups, per_group}, Shape(x.rank() - 2, 1));
    return reshape(b, convert(b, call.real(position), x.dtype()), shape);
  };
  const Value unit =
      standardized(b, reshape(b, x, grouped), axis_range(2, x.rank() + 1), epsilon_of(call));
  return call.narrow(reshape(b, scale_and_shift(b, unit, parameter(1), parameter(2)), x.shape()));
}

std::vector<int> trailing_axes(Call& call, const Value& x) {
  return axis_range(normal_axis(call.integer("axis", -1), x.rank()), x.rank());
}

/// `x` under `op` with the input at `position`, which must broadcast to it.
Value with_parameter(Call& call, TensorBuilder& b, Op op, const Value& x, int position) {
  const Value parameter = convert(b, call.real(position), x.dtype());
  return b.compute(x.shape(), [&](const Indices& i) {
    return binary(op, x(i), parameter(broadcast_indices(b, parameter.shape(), x.shape(), i)));
  });
}

Results import_layer_normalization(Call& call, TensorBuilder& b) {
  const Value x = stashed_input(call, b);
  const Normalized rows = layer_normalized(b, x, trailing_axes(call, x), epsilon_of(call));
  Value y = with_parameter(call, b, Op::Mul, rows.unit, 1);
  if (call.has_input(2)) y = with_parameter(call, b, Op::Add, y, 2);
  const DType stash = call.dtype("stash_type", DType::Float32);
  return {call.narrow(y), convert(b, rows.mean, stash), convert(b, rows.inverse_deviation, stash)};
}

/// Only SimplifiedLayerNormalization has the second output.
Results import_rms_normalization(Call& call, TensorBuilder& b) {
  const Value x = stashed_input(call, b);
  const Normalized rows = rms_normalized(b, x, trailing_axes(call, x), epsilon_of(call));
  return {convert(b, with_parameter(call, b, Op::Mul, rows.unit, 1), call.input(1).dtype()),
          convert(b, rows.inverse_deviation, call.dtype("stash_type", DType::Float32))};
}

Results import_mean_variance_normalization(Call& call, TensorBuilder& b) {
  const Value x = call.real(0);
  const std::vector<int> axes = distinct_axes(call.integers("axes", Extents{0, 2, 3}), x.rank());
  const Moments moments(b, x, axes.empty() ? axis_range(0, x.rank()) : axes);
  const double epsilon = call.number("epsilon", 1e-9);
  return call.narrow(map(b, {moments.centred, moments.variance}, [&](const Operands& v) {
    return v[0] / (unary(Op::Sqrt, v[1]) + like(v[1], epsilon));
  }));
}

Results import_lp_normalization(Call& call, TensorBuilder& b) {
  const Value x = call.real(0);
  const int axis = normal_axis(call.integer("axis", -1), x.rank());
  const int64_t p = call.integer("p", 2);
  if (p != 1 && p != 2) refuse("p is {}, but must be 1 or 2.", p);
  const Value powers = map(b, x, [&](const Expr& v) { return p == 1 ? unary(Op::Abs, v) : v * v; });
  const Value norm = map(b, reduce_axes(b, Op::Add, powers, {axis}),
                         [&](const Expr& sum) { return p == 1 ? sum : unary(Op::Sqrt, sum); });
  return call.narrow(
      map(b, {x, norm}, [](const Operands& v) { return select(eq(v[1], 0), 0, v[0] / v[1]); }));
}

Results import_lrn(Call& call, TensorBuilder& b) {
  const Value x = call.real(0);
  expect_least_rank(x, 2, "the input");
  const int64_t size = call.integer("size");
  if (size < 1 || size > kMaxListLength)
    refuse("the size {} is outside 1 to {}.", size, kMaxListLength);
  const double alpha = call.number("alpha", 1e-4F) / static_cast<double>(size);
  const double beta = call.number("beta", 0.75);
  const double bias = call.number("bias", 1);
  const Value squares =
      pad(b, combine(b, Op::Mul, x, x), replaced(Indices(x.rank(), 0), 1, (size - 1) / 2),
          replaced(x.shape(), 1, static_size(x.shape()[1]) + size - 1), literal(x.dtype(), 0));
  return call.narrow(b.compute(x.shape(), [&](const Indices& i) {
    const Expr sum = reduce(Op::Add, Shape{size},
                            [&](const Indices& k) { return squares(replaced(i, 1, i[1] + k[0])); });
    // The base is positive, and Pow has no vector code.
    const Expr base = sum * like(sum, alpha) + like(sum, bias);
    return x(i) * (bias > 0 && alpha >= 0 ? unary(Op::Exp, unary(Op::Log, base) * like(sum, -beta))
                                          : binary(Op::Pow, base, like(sum, -beta)));
  }));
}

}  // namespace

Normalized layer_normalized(TensorBuilder& b, const Value& x, const std::vector<int>& axes,
                            double epsilon) {
  const Moments moments(b, x, axes);
  const Value inverse = inverse_deviation(b, moments.variance, epsilon);
  return {combine(b, Op::Mul, moments.centred, inverse), moments.average, inverse};
}

Normalized rms_normalized(TensorBuilder& b, const Value& x, const std::vector<int>& axes,
                          double epsilon) {
  const Value inverse = inverse_deviation(b, mean(b, combine(b, Op::Mul, x, x), axes), epsilon);
  return {combine(b, Op::Mul, x, inverse), {}, inverse};
}

Operators normalization_operators() {
  return {
      {"BatchNormalization", 6, import_batch_normalization, "Training outputs only from opset 14."},
      {"GroupNormalization", 18, import_group_normalization},
      {"InstanceNormalization", 6, import_instance_normalization},
      {"LRN", 1, import_lrn},
      {"LayerNormalization", 1, import_layer_normalization, "Below opset 17, as in ONNX Runtime."},
      {"LpNormalization", 1, import_lp_normalization},
      {"MeanVarianceNormalization", 9, import_mean_variance_normalization},
      {"RMSNormalization", 23, import_rms_normalization},
      {"SimplifiedLayerNormalization", 1, import_rms_normalization,
       "ONNX Runtime's own, though it is in this domain."},
  };
}

}  // namespace ingot
