#include <algorithm>
#include <limits>

#include "frontend/onnx/tensors/heads.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The input at `position` as [batch, heads, time, size].
Value by_heads(Call& call, TensorBuilder& b, int position, std::string_view heads_attribute) {
  Value x = call.input(position, Types::Float);
  if (x.rank() != 4) return split_heads(b, x, call.integer(heads_attribute));
  call.ignore(heads_attribute);
  return x;
}

/// `current` after the cache at `position`, if there is one.
Value after_past(Call& call, TensorBuilder& b, int position, const Value& current) {
  if (!call.has_input(position)) return current;
  Value whole = concat(b, {call.input_like(position, current), current}, 2);
  // Beside an empty piece, the other may have any rank.
  expect_rank(whole, 4, "the cache");
  return whole;
}

/// The mask at input 3, in the shape of `scores`.
Value read_mask(Call& call, TensorBuilder& b, const Value& scores) {
  const bool is_bool = call.input(3).dtype() == DType::Bool;
  Value mask = convert(b, call.input(3), is_bool ? DType::Bool : scores.dtype());
  expect_least_rank(mask, 1, "the mask");
  const Dim& keys = scores.shape().back();
  const Expr length = mask.shape().back().extent();
  if (call.opset() >= 24 && lt(length, keys.extent()) != boolean(false)) {
    b.require(le(length, keys.extent()), "the mask is longer than the keys.");
    mask = pad(b, mask, Indices(mask.rank(), 0), replaced(mask.shape(), mask.rank() - 1, keys),
               is_bool ? boolean(false) : literal(mask.dtype(), -kInfinity));
  }
  return expand(b, mask, scores.shape());
}

/// How far a query sees to one side of its own position; none if there is no limit.
std::optional<int64_t> window_size(Call& call, std::string_view name) {
  const int64_t size = call.integer(name, -1);
  if (size < -1) refuse("{} is {}, but must be -1 or more.", name, size);
  return size < 0 ? std::nullopt : std::optional(std::min(size, kMaxElements));
}

/// `past` is the number of keys in the operator's own cache.
Value apply_masks(Call& call, TensorBuilder& b, Value scores, const Expr& past) {
  const Value mask = call.has_input(3) ? read_mask(call, b, scores) : Value();
  const bool is_additive = mask && mask.dtype() != DType::Bool;
  if (is_additive) scores = combine(b, Op::Add, scores, mask);
  const Value lengths = call.has_input(6) ? conform(b, call.input(6, Types::Integer),
                                                    {scores.shape()[0]}, "nonpad_kv_seqlen")
                                          : Value();
  const std::optional<int64_t> left = window_size(call, "left_window_size");
  std::optional<int64_t> right = window_size(call, "right_window_size");
  if (call.flag("is_causal")) right = 0;
  return masked(b, scores, [&](const Indices& i) {
    const Expr length = lengths ? to_index(lengths({i[0]})) : Expr();
    // In a cache that the model keeps itself, the queries are the last of the valid positions.
    const Expr offset = lengths && !call.has_input(4) ? length - scores.shape()[2].extent() : past;
    Expr is_seen = boolean(true);
    if (left) is_seen = is_seen & le(i[2] + offset - *left, i[3]);
    if (right) is_seen = is_seen & le(i[3], i[2] + offset + *right);
    if (lengths) is_seen = is_seen & lt(i[3], length);
    if (!mask) return is_seen;
    // A key that is masked out stays out, even where its score is NaN.
    return is_seen & (is_additive ? ne(mask(i), literal(mask.dtype(), -kInfinity)) : mask(i));
  });
}

Results import_attention(Call& call, TensorBuilder& b) {
  const Value queries = by_heads(call, b, 0, "q_num_heads");
  call.input_like(1, queries);
  const Value new_keys = by_heads(call, b, 1, "kv_num_heads");
  const Value keys = after_past(call, b, 4, new_keys);
  const Value values = after_past(call, b, 5, by_heads(call, b, 2, "kv_num_heads"));

  const double scale = call.number("scale", inverse_root(queries.shape()[3]));
  const Value scaled = attention_scores(b, queries, keys, scale);
  const Value capped = soft_capped(b, scaled, call.number("softcap", 0));
  const Value visible =
      apply_masks(call, b, capped, keys.shape()[2].extent() - new_keys.shape()[2].extent());
  const bool needs_double = call.dtype("softmax_precision", DType::Float32) == DType::Float64;
  const Value logits = needs_double ? convert(b, visible, DType::Float64) : visible;
  const bool may_mask_whole_row =
      call.has_input(3) || call.has_input(6) || window_size(call, "left_window_size");
  const Value weights =
      may_mask_whole_row ? softmax_or_zeros(b, logits, {3}) : softmax(b, logits, {3});
  const DType sum_type = accumulator_type(values.dtype());
  const Value y = call.narrow(grouped_matmul(b, convert(b, weights, sum_type), values));

  const std::vector<Value> stages = {scaled, capped, visible, weights};
  const int64_t stage = call.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) refuse("qk_matmul_output_mode is {}, but must be 0 to 3.", stage);
  return {call.input(0).rank() == 4 ? y : join_heads(b, y), keys, values,
          call.wants_output(3) ? call.narrow(stages[stage]) : Item()};
}

/// The cosines or sines at `position`, as [batch, time, pairs].
Value rotation_table(Call& call, TensorBuilder& b, int position, const Shape& shape) {
  const Value cache = call.real(position);
  if (!call.has_input(3)) return expand(b, cache, shape);
  return rows_at(b, cache, expand(b, call.input(3, Types::Integer), part(shape, 0, 2)), shape[2]);
}

Results import_rotary_embedding(Call& call, TensorBuilder& b) {
  const Value x = widen(b, by_heads(call, b, 0, "num_heads"));
  const Shape& shape = x.shape();
  const int64_t size = static_size(shape[3]);
  const int64_t given = call.integer("rotary_embedding_dim", 0);
  const int64_t turned = given == 0 ? size : given;
  if (turned < 2 || turned > size || turned % 2 != 0) {
    refuse_shapes("cannot rotate {} of a head's {} elements in pairs.", turned, size);
  }
  const Value cosines = rotation_table(call, b, 1, {shape[0], shape[2], turned / 2});
  const Value sines = rotation_table(call, b, 2, {shape[0], shape[2], turned / 2});
  const Value y = call.narrow(rotated(b, x, cosines, sines, call.flag("interleaved")));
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

/// `x` with each of its heads repeated, so that there are `heads`.
Value repeat_heads(TensorBuilder& b, const Value& x, int64_t heads) {
  const int64_t own = static_size(x.shape()[1]);
  if (heads % own != 0) refuse_shapes("{} value heads do not divide among {} heads.", heads, own);
  return b.compute(replaced(x.shape(), 1, heads), [&](const Indices& i) {
    return x(replaced(i, 1, floor_div(i[1], heads / own)));
  });
}

Results import_linear_attention(Call& call, TensorBuilder& b) {
  const std::string_view rule =
      call.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const int64_t key_heads = call.integer("kv_num_heads");
  const int64_t value_heads = call.integer("v_num_heads", 0);
  const int64_t heads = value_heads != 0 ? value_heads : key_heads;
  call.ignore("chunk_size");
  LinearAttentionInputs all = {split_heads(b, call.real(0), call.integer("q_num_heads")),
                               split_heads(b, call.real(1), key_heads),
                               split_heads(b, call.real(2), heads)};
  if (value_heads != 0) {
    all.queries = repeat_heads(b, all.queries, heads);
    all.keys = repeat_heads(b, all.keys, heads);
  }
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
  const auto body = [&](const Expr& step, const Items& state) {
    Iteration next = linear_attention_step(b, all, step, std::get<Value>(state[0]));
    if (call.wants_output(2)) next.stacked.push_back(std::get<Value>(next.carried[0]));
    return next;
  };
  const std::vector<Value> results =
      tensors_in(repeat(b, {.trip_count = time.extent(), .initial = {initial}, .body = body}));
  const double given = call.number("scale", 0);
  const double scale = given != 0 ? given : inverse_root(state_shape[2]);
  const Value y = map(b, results[1], [&](const Expr& v) { return v * like(v, scale); });
  const DType state_type = call.input(call.has_input(3) ? 3 : 0).dtype();
  return {call.narrow(join_heads(b, move_axis(b, y, 0, 2))), convert(b, results[0], state_type),
          call.wants_output(2) ? convert(b, move_axis(b, results[2], 0, 1), state_type) : Item()};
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
