#include <cmath>
#include <limits>

#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// [batch, time, heads x size] as [batch, heads, time, size].
Value split_heads(TensorBuilder& b, const Value& x, int64_t heads) {
  expect_rank(x, 3, "an input");
  const int64_t width = static_size(x.shape()[2]);
  if (heads < 1 || width % heads != 0) {
    refuse_shapes("a width of {} does not divide into {} heads.", width, heads);
  }
  return move_axis(b, reshape(b, x, {x.shape()[0], x.shape()[1], heads, width / heads}), 2, 1);
}

Value join_heads(TensorBuilder& b, const Value& x) {
  const Shape& shape = x.shape();
  return reshape(b, move_axis(b, x, 1, 2), {shape[0], shape[2], merged(b, {shape[1], shape[3]})});
}

/// The input at `position` as [batch, heads, time, size].
Value by_heads(Call& call, TensorBuilder& b, int position, std::string_view heads_attribute) {
  Value x = call.input(position, Types::Float);
  if (x.rank() != 4) return split_heads(b, x, call.integer(heads_attribute));
  call.ignore(heads_attribute);
  return x;
}

/// The matmul of [batch, heads, m, k] and [batch, fewer heads, k, n]. Neighbouring heads share.
Value grouped_matmul(TensorBuilder& b, const Value& x, const Value& y) {
  const int64_t heads = static_size(x.shape()[1]);
  const int64_t shared = static_size(y.shape()[1]);
  if (shared == 0 || heads % shared != 0) {
    refuse_shapes("{} query heads do not divide among {} key and value heads.", heads, shared);
  }
  if (heads == shared) return matmul(b, x, y);
  const Shape grouped = inserted(replaced(x.shape(), 1, shared), 2, heads / shared);
  const Value product = matmul(b, reshape(b, x, grouped), unsqueeze(b, y, 2));
  return reshape(b, product, replaced(removed(product.shape(), 2), 1, heads));
}

/// `current` after the cache at `position`, if there is one.
Value after_past(Call& call, TensorBuilder& b, int position, const Value& current) {
  if (!call.has_input(position)) return current;
  Value whole = concat(b, {call.input_like(position, current), current}, 2);
  // Beside an empty piece, the other may have any rank.
  expect_rank(whole, 4, "the cache");
  return whole;
}

Value add_mask(Call& call, TensorBuilder& b, const Value& scores) {
  const Expr never = literal(scores.dtype(), -kInfinity);
  Value bias = map(b, call.input(3), [&](const Expr& v) {
    return v.dtype() == DType::Bool ? select(v, 0, never) : cast(scores.dtype(), v);
  });
  expect_least_rank(bias, 1, "the mask");
  const Dim& keys = scores.shape().back();
  if (call.opset() >= 24 && bias.extents().back() < keys.bound) {
    bias =
        pad(b, bias, Indices(bias.rank(), 0), replaced(bias.shape(), bias.rank() - 1, keys), never);
  }
  return combine(b, Op::Add, scores, expand(b, bias, scores.shape()));
}

/// `past` is the number of keys before the first query's own.
Value apply_masks(Call& call, TensorBuilder& b, Value scores, const Expr& past) {
  if (call.has_input(3)) scores = add_mask(call, b, scores);
  const bool is_causal = call.flag("is_causal");
  const Value lengths = call.has_input(6) ? conform(b, call.input(6, Types::Integer),
                                                    {scores.shape()[0]}, "nonpad_kv_seqlen")
                                          : Value();
  return b.compute(scores.shape(), [&](const Indices& i) {
    Expr is_seen = is_causal ? le(i[3], i[2] + past) : boolean(true);
    if (lengths) is_seen = is_seen & lt(i[3], to_index(lengths({i[0]})));
    return select(is_seen, scores(i), literal(scores.dtype(), -kInfinity));
  });
}

double inverse_root(const Dim& size) {
  return 1 / std::sqrt(static_cast<double>(static_size(size)));
}

Results import_attention(Call& call, TensorBuilder& b) {
  const Value queries = by_heads(call, b, 0, "q_num_heads");
  call.input_like(1, queries);
  const Value new_keys = by_heads(call, b, 1, "kv_num_heads");
  const Value keys = after_past(call, b, 4, new_keys);
  const Value values = after_past(call, b, 5, by_heads(call, b, 2, "kv_num_heads"));
  const double scale = call.number("scale", inverse_root(queries.shape()[3]));
  const double cap = call.number("softcap", 0);

  const Value scaled = map(b, grouped_matmul(b, queries, transposed(b, keys)),
                           [&](const Expr& v) { return v * like(v, scale); });
  const Value capped = map(b, scaled, [&](const Expr& v) {
    return cap == 0 ? v : unary(Op::Tanh, v / like(v, cap)) * like(v, cap);
  });
  const Value masked =
      apply_masks(call, b, capped, keys.shape()[2].extent() - new_keys.shape()[2].extent());
  const bool needs_double = call.dtype("softmax_precision", DType::Float32) == DType::Float64;
  const Value weights = softmax(b, needs_double ? convert(b, masked, DType::Float64) : masked, {3});
  const DType sum_type = accumulator_type(values.dtype());
  const Value y = call.narrow(grouped_matmul(b, convert(b, weights, sum_type), values));

  const std::vector<Value> stages = {scaled, capped, masked, weights};
  const int64_t stage = call.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) refuse("qk_matmul_output_mode is {}, but must be 0 to 3.", stage);
  return {call.input(0).rank() == 4 ? y : join_heads(b, y), keys, values,
          call.wants_output(3) ? call.narrow(stages[stage]) : Item()};
}

/// The cosines or sines at `position`, as [batch, time, pairs].
Value rotation_table(Call& call, TensorBuilder& b, int position, const Shape& shape) {
  const Value cache = call.real(position);
  if (!call.has_input(3)) return expand(b, cache, shape);
  expect_rank(cache, 2, "a cache");
  if (cache.extents()[0] == 0) refuse_shapes("a cache is empty.");
  const Value rows = conform(b, cache, replaced(cache.shape(), 1, shape[2]), "a cache");
  const Value times = expand(b, call.input(3, Types::Integer), part(shape, 0, 2));
  return b.compute(shape, [&](const Indices& i) {
    return rows({checked_index(to_index(times({i[0], i[1]})), rows.shape()[0].extent()), i[2]});
  });
}

Results import_rotary_embedding(Call& call, TensorBuilder& b) {
  const Value x = widen(b, by_heads(call, b, 0, "num_heads"));
  const Shape& shape = x.shape();
  const int64_t size = static_size(shape[3]);
  const int64_t given = call.integer("rotary_embedding_dim", 0);
  const int64_t rotated = given == 0 ? size : given;
  if (rotated < 2 || rotated > size || rotated % 2 != 0) {
    refuse_shapes("cannot rotate {} of a head's {} elements in pairs.", rotated, size);
  }
  const int64_t pairs = rotated / 2;
  const Value cosines = rotation_table(call, b, 1, {shape[0], shape[2], pairs});
  const Value sines = rotation_table(call, b, 2, {shape[0], shape[2], pairs});
  const bool is_interleaved = call.flag("interleaved");
  const auto half = [&](bool is_second) {
    return b.compute(replaced(shape, 3, pairs), [&](const Indices& i) {
      const Expr first = x(replaced(i, 3, is_interleaved ? i[3] * 2 : i[3]));
      const Expr second = x(replaced(i, 3, is_interleaved ? i[3] * 2 + 1 : i[3] + pairs));
      const Expr cosine = cosines(removed(i, 1));
      const Expr sine = sines(removed(i, 1));
      return is_second ? sine * first + cosine * second : cosine * first - sine * second;
    });
  };
  const Value halves = stack(b, {half(false), half(true)}, is_interleaved ? 4 : 3);
  const Value y = call.narrow(concat(
      b, {reshape(b, halves, replaced(shape, 3, rotated)), slice(b, x, 3, rotated, size - rotated)},
      3));
  return call.input(0).rank() == 4 ? y : join_heads(b, y);
}

/// The inputs of LinearAttention as [batch, heads, time, size]. `decay` and `rate` may be none.
struct LinearAttentionInputs {
  Value queries;
  Value keys;
  Value values;
  Value decay;
  Value rate;
};

/// The state is [batch, heads, key size, value size].
Iteration linear_attention_step(TensorBuilder& b, const LinearAttentionInputs& all,
                                const Expr& time, const Value& before) {
  const auto row = [&](const Value& x) { return unsqueeze(b, take(b, x, 2, time), 2); };
  Value state = before;
  if (all.decay) {
    state = map(b, {state, transposed(b, row(all.decay))},
                [](const Operands& v) { return v[0] * unary(Op::Exp, v[1]); });
  }
  const Value key = row(all.keys);
  Value value = row(all.values);
  if (all.rate) {
    value = map(b, {row(all.rate), value, matmul(b, key, state)},
                [](const Operands& v) { return v[0] * (v[1] - v[2]); });
  }
  state = map(b, {state, transposed(b, key), value},
              [](const Operands& v) { return v[0] + v[1] * v[2]; });
  state = conform(b, state, before.shape(), "the state");
  return {{state}, {take(b, grouped_matmul(b, row(all.queries), state), 2, 0)}};
}

Results import_linear_attention(Call& call, TensorBuilder& b) {
  const std::string_view rule =
      call.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const int64_t heads = call.integer("kv_num_heads");
  call.ignore("chunk_size");
  LinearAttentionInputs all = {split_heads(b, call.real(0), call.integer("q_num_heads")),
                               split_heads(b, call.real(1), heads),
                               split_heads(b, call.real(2), heads)};
  const Dim batch = all.queries.shape()[0];
  const Dim time = all.queries.shape()[2];
  if (rule.starts_with("gated")) all.decay = split_heads(b, call.real(4), heads);
  if (rule.ends_with("delta")) {
    expect_rank(call.input(5), 3, "beta");
    all.rate = unsqueeze(b, transposed(b, call.real(5)), 3);
  }
  for (Value* x : {&all.keys, &all.values, &all.decay, &all.rate}) {
    if (*x) *x = conform(b, *x, replaced(replaced(x->shape(), 0, batch), 2, time), "an input");
  }
  const Shape state_shape = {batch, heads, all.keys.shape()[3], all.values.shape()[3]};
  const Value initial = call.has_input(3) ? conform(b, call.real(3), state_shape, "past_state")
                                          : b.filled(state_shape, literal(all.keys.dtype(), 0));
  const Items results =
      repeat(b, {.trip_count = time.extent(),
                 .initial = {initial},
                 .body = [&](const Expr& step, const Items& state) {
                   return linear_attention_step(b, all, step, std::get<Value>(state[0]));
                 }});
  const double given = call.number("scale", 0);
  const double scale = given != 0 ? given : inverse_root(state_shape[2]);
  const Value y =
      map(b, std::get<Value>(results[1]), [&](const Expr& v) { return v * like(v, scale); });
  return {call.narrow(join_heads(b, move_axis(b, y, 0, 2))),
          convert(b, std::get<Value>(results[0]), call.input(call.has_input(3) ? 3 : 0).dtype())};
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", 23, import_attention},
      {"LinearAttention", 27, import_linear_attention, "Runs one token at a time."},
      {"RotaryEmbedding", 23, import_rotary_embedding},
  };
}

}  // namespace ingot
