// Random operators. A number is a hash of its place and of the run's seed.

#include <bit>
#include <numbers>

#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

Expr word(uint64_t bits) { return integer_literal(DType::UInt64, static_cast<int64_t>(bits)); }

/// Number `counter` of the SplitMix64 sequence that starts at `state`.
Expr split_mix(const Expr& state, const Expr& counter) {
  const auto folded = [](const Expr& z, int shift) {
    return binary(Op::Xor, z, binary(Op::Shr, z, shift));
  };
  Expr z = state + cast(DType::UInt64, counter + 1) * word(0x9e3779b97f4a7c15);
  z = folded(z, 30) * word(0xbf58476d1ce4e5b9);
  z = folded(z, 27) * word(0x94d049bb133111eb);
  return folded(z, 31);
}

/// The numbers of one call, in one iteration of the loops around it.
class Stream {
 public:
  Stream(Call& call, TensorBuilder& b, double seed)
      : b_(b),
        state_(split_mix(word(std::bit_cast<uint64_t>(seed)) + b.graph().seed()({}),
                         call.serial_number())) {
    for (const Expr& iteration : b.iterations()) state_ = split_mix(state_, iteration);
  }
  Stream(Call& call, TensorBuilder& b) : Stream(call, b, call.number("seed", 0)) {}

  /// float64 within [0, 1), with only as many bits as `type` holds, so that none rounds up to 1.
  Value uniform(const Shape& shape, DType type = DType::Float64) {
    const int bits = type == DType::Float64   ? 53
                     : type == DType::Float32 ? 24
                     : type == DType::Float16 ? 11
                                              : 8;
    state_ = split_mix(state_, 0);
    const Indices strides = dense_strides(sizes_of(shape));
    return b_.compute(shape, [&](const Indices& i) {
      const Expr top = binary(Op::Shr, split_mix(state_, offset_at(i, strides) + 1), 64 - bits);
      return cast(DType::Float64, top) / (int64_t{1} << bits);
    });
  }

 private:
  TensorBuilder& b_;
  Expr state_;
};

/// Of the two Like operators, and of the two that have a shape attribute.
std::pair<Shape, DType> result_of(Call& call) {
  const bool is_like = call.has_input(0);
  const DType type = call.dtype("dtype", is_like ? call.input(0).dtype() : DType::Float32);
  if (!is_float(type)) refuse("the result must have a float type.");
  Shape shape = is_like ? call.input(0).shape() : static_shape(call.integers("shape"));
  file::checked_count(bounds_of(shape));
  return {shape, type};
}

Results import_random_uniform(Call& call, TensorBuilder& b) {
  const auto [shape, type] = result_of(call);
  const double low = call.number("low", 0);
  const double high = call.number("high", 1);
  const Value scaled = map(b, Stream(call, b).uniform(shape, type),
                           [&](const Expr& u) { return u * like(u, high - low) + like(u, low); });
  return convert(b, scaled, type);
}

Results import_random_normal(Call& call, TensorBuilder& b) {
  const auto [shape, type] = result_of(call);
  const double mean = call.number("mean", 0);
  const double scale = call.number("scale", 1);
  Stream stream(call, b);
  const DType working = accumulator_type(type);
  const auto draw = [&] { return convert(b, stream.uniform(shape, working), working); };
  // The Box-Muller transform.
  const Value normal = map(b, {draw(), draw()}, [&](const Operands& u) {
    const Expr radius = unary(Op::Sqrt, unary(Op::Log, 1 - u[0]) * -2);
    const Expr angle = u[1] * like(radius, 2 * std::numbers::pi);
    return radius * unary(Op::Cos, angle) * like(radius, scale) + like(radius, mean);
  });
  return convert(b, normal, type);
}

Results import_bernoulli(Call& call, TensorBuilder& b) {
  const Value chances = call.input(0, Types::Float);
  const DType type = call.dtype("dtype", chances.dtype());
  return map(b, {Stream(call, b).uniform(chances.shape()), chances},
             [&](const Operands& v) { return cast(type, lt(v[0], cast(DType::Float64, v[1]))); });
}

Results import_multinomial(Call& call, TensorBuilder& b) {
  const Value logits = convert(b, call.input(0, Types::Float), DType::Float64);
  expect_rank(logits, 2, "the input");
  if (logits.extents()[1] == 0) refuse_shapes("there are no classes.");
  const DType type = call.dtype("dtype", DType::Int32);
  const Shape shape = {logits.shape()[0], call.integer("sample_size", 1)};
  file::checked_count(bounds_of(shape));
  const Value totals = running(b, Op::Add, softmax(b, logits, {1}), 1);
  const Value draws = Stream(call, b).uniform(shape);
  const Dim& classes = logits.shape()[1];
  return b.compute(shape, [&](const Indices& i) {
    const Expr passed = reduce(Op::Add, Shape{classes}, [&](const Indices& k) {
      return cast(DType::Int64, le(totals({i[0], k[0]}), draws(i)));
    });
    return cast(type, minimum(passed, classes.extent() - 1));
  });
}

Results import_dropout(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Float);
  // Before opset 12 only a trainer could turn it on.
  call.ignore("is_test");
  call.ignore("ratio");
  const auto seed = static_cast<double>(call.integer("seed", 0));
  const Expr given = call.has_input(1) ? cast(DType::Float64, call.scalar(1, Types::Float))
                                       : literal(DType::Float64, 0.5);
  const Expr ratio =
      select(call.has_input(2) ? call.scalar(2, Types::Bool) : boolean(false), given, 0);
  if (ratio == like(ratio, 0)) {
    return {x, b.filled(x.shape(), literal(call.opset() < 10 ? x.dtype() : DType::Bool, 1))};
  }
  const Value kept =
      map(b, Stream(call, b, seed).uniform(x.shape()), [&](const Expr& u) { return ge(u, ratio); });
  const Expr scale = cast(accumulator_type(x.dtype()), 1 / (1 - ratio));
  const Value y =
      map(b, {x, kept}, [&](const Operands& v) { return select(v[1], widen(v[0]) * scale, 0); });
  return {call.narrow(y), kept};
}

}  // namespace

Operators random_operators() {
  constexpr std::string_view kRepeats = "Draws from the executor's seed.";
  return {
      {"Bernoulli", 15, import_bernoulli, kRepeats},
      {"Dropout", 6, import_dropout, "In training mode, it draws from the executor's seed."},
      {"Multinomial", 7, import_multinomial, kRepeats},
      {"RandomNormal", 1, import_random_normal, kRepeats},
      {"RandomNormalLike", 1, import_random_normal, kRepeats},
      {"RandomUniform", 1, import_random_uniform, kRepeats},
      {"RandomUniformLike", 1, import_random_uniform, kRepeats},
  };
}

}  // namespace ingot
