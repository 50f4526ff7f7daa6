// Layer normalisations of a sum: of a residual connection, or of BERT's embeddings.

#include "frontend/onnx/operators/normalization.h"

#include "frontend/onnx/operators/microsoft/operators.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"

namespace ingot::microsoft {
namespace {

double epsilon_of(Call& call) { return call.number("epsilon", 1e-12F); }

/// `x` under `op` with the input at `position`, if there is one: a vector as long as a row.
Value with_vector(Call& call, TensorBuilder& b, Op op, const Value& x, int position) {
  if (!call.has_input(position)) return x;
  const Value vector = convert(b, call.input(position, Types::Float), x.dtype());
  return combine(b, op, x, conform(b, vector, {x.shape().back()}, "a scale or bias"));
}

template <bool kCentres>
Results import_skip_normalization(Call& call, TensorBuilder& b) {
  const Value x = call.real(0);
  expect_least_rank(x, 1, "the input");
  call.input(2);
  const Value skipped = combine(b, Op::Add, x, expand(b, call.real(1), x.shape()));
  const Value sum = with_vector(call, b, Op::Add, skipped, kCentres ? 4 : 3);
  const auto normalize = kCentres ? layer_normalized : rms_normalized;
  const Normalized rows = normalize(b, sum, {x.rank() - 1}, epsilon_of(call));
  Value y = with_vector(call, b, Op::Mul, rows.unit, 2);
  if (kCentres) y = with_vector(call, b, Op::Add, y, 3);
  const Value inverse = convert(b, rows.inverse_deviation, DType::Float32);
  const Value mean = kCentres ? convert(b, rows.mean, DType::Float32)
                              : b.filled(inverse.shape(), literal(DType::Float32, 0));
  return {call.narrow(y), mean, inverse, call.narrow(sum)};
}

/// The rows of the table at `position` that `ids` name, as [batch, time, width].
Value embedded(Call& call, TensorBuilder& b, int position, const Value& ids) {
  const Value table = call.input(position, Types::Float);
  expect_rank(table, 2, "an embedding");
  if (table.extents()[0] == 0) refuse_shapes("an embedding is empty.");
  return b.compute(chain(ids.shape(), {table.shape()[1]}), [&](const Indices& i) {
    const Expr row = checked_index(to_index(ids({i[0], i[1]})), table.shape()[0].extent());
    return cast(DType::Float32, table({row, i[2]}));
  });
}

Results import_embed_layer_normalization(Call& call, TensorBuilder& b) {
  // It only tells shape inference whether there is a second output.
  call.ignore("mask_index_type");
  const Value words = call.input(0, Types::Integer);
  expect_rank(words, 2, "input_ids");
  const auto per_token = [&](int position) {
    return expand(b, call.input(position, Types::Integer), words.shape());
  };
  const Value times = call.has_input(8)
                          ? per_token(8)
                          : b.compute(words.shape(), [](const Indices& i) { return i[1]; });
  Value sum = embedded(call, b, 2, words);
  sum = combine(b, Op::Add, sum, embedded(call, b, 3, times));
  if (call.has_input(1)) sum = combine(b, Op::Add, sum, embedded(call, b, 4, per_token(1)));

  call.input(5);
  const Value unit = layer_normalized(b, sum, {2}, epsilon_of(call)).unit;
  const Value y = with_vector(call, b, Op::Add, with_vector(call, b, Op::Mul, unit, 5), 6);
  const Value kept =
      call.has_input(7)
          ? map(b, per_token(7), [](const Expr& mark) { return cast(DType::Int32, eq(mark, 1)); })
          : b.filled(words.shape(), integer_literal(DType::Int32, 0));
  const DType type = call.input(2).dtype();
  return {convert(b, y, type), reduce_axes(b, Op::Add, kept, {1}, ReducedAxes::Drop),
          convert(b, sum, type)};
}

}  // namespace

Operators normalization_operators() {
  return {
      {"com.microsoft.EmbedLayerNormalization", 1, import_embed_layer_normalization},
      {"com.microsoft.SkipLayerNormalization", 1, import_skip_normalization<true>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 1, import_skip_normalization<false>},
  };
}

}  // namespace ingot::microsoft
