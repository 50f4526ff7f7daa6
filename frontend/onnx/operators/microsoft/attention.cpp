// Attention and MultiHeadAttention, which mask by adding a large negative number, and
// RotaryEmbedding.

#include <limits>

#include "frontend/onnx/operators/microsoft/operators.h"
#include "frontend/onnx/tensors/heads.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"

namespace ingot::microsoft {
namespace {

/// Each is [batch, heads, time, size].
struct Projections {
  Value queries;
  Value keys;
  Value values;
};

/// Whether `mask`, in any of its forms, keeps the score at each [batch, head, query, key].
Element kept_by(TensorBuilder& b, const Value& mask, const Shape& scores) {
  if (mask.rank() == 2 || mask.rank() == 3) {
    const Shape shape = removed(scores, 1);
    const Value marks = expand(b, mask.rank() == 2 ? unsqueeze(b, mask, 1) : mask, shape);
    return [=](const Indices& i) { return gt(marks(removed(i, 1)), 0); };
  }
  const int64_t batch = static_size(scores[0]);
  const int64_t count = mask.rank() == 1 ? static_size(mask.shape()[0]) : -1;
  if (count != batch && count != 2 * batch && count != 3 * batch + 2) {
    refuse_shapes("the mask {} does not fit scores of {}.", to_string(mask.shape()),
                  to_string(scores));
  }
  // Each sample's end comes first. Only the list of twice the length has their starts next.
  return [=](const Indices& i) {
    const Expr is_before_end = lt(i[3], to_index(mask({i[0]})));
    return count == 2 * batch ? is_before_end & le(to_index(mask({batch + i[0]})), i[3])
                              : is_before_end;
  };
}

/// The positions of two optional inputs.
struct MaskInputs {
  int mask;
  int bias;
};

/// What the softmax takes. `past` is the number of keys from earlier runs.
Value masked_scores(Call& call, TensorBuilder& b, const Projections& all, const Expr& past,
                    MaskInputs at) {
  const double given = call.number("scale", 0);
  const double scale = given != 0 ? given : inverse_root(all.queries.shape()[3]);
  Value scores = attention_scores(b, all.queries, all.keys, scale);
  const Shape shape = scores.shape();
  const Expr filter = literal(scores.dtype(), call.number("mask_filter_value", -10000));
  if (call.has_input(at.bias)) {
    scores = combine(b, Op::Add, scores, expand(b, call.real(at.bias), shape));
  }
  const Element is_kept =
      call.has_input(at.mask) ? kept_by(b, call.input(at.mask, Types::Integer), shape) : Element();
  const bool is_causal = call.flag("unidirectional");
  return b.compute(shape, [&](const Indices& i) {
    const Expr score = is_kept ? scores(i) + select(is_kept(i), 0, filter) : scores(i);
    const Expr lowest = like(score, std::numeric_limits<float>::lowest());
    return is_causal ? select(le(i[3], i[2] + past), score, lowest) : score;
  });
}

Value attended(Call& call, TensorBuilder& b, const Value& scores, const Value& values) {
  return call.narrow(join_heads(b, grouped_matmul(b, softmax(b, scores, {3}), values)));
}

/// Puts the cache of keys and of values before the new ones, and returns its length.
Expr prepend_past(TensorBuilder& b, const Value& keys, const Value& values, Projections& all) {
  expect_rank(keys, 4, "the cache");
  expect_rank(values, 4, "the cache");
  all.keys = concat(b, {keys, all.keys}, 2);
  all.values = concat(b, {values, all.values}, 2);
  return keys.shape()[2].extent();
}

/// The input times each third of the merged weights.
Projections project(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Float);
  const Value weights = call.input_like(1, x);
  expect_rank(weights, 2, "the weights");
  const Extents widths =
      call.integers("qkv_hidden_sizes", Extents(3, static_size(weights.shape()[1]) / 3));
  if (widths.size() != 3) refuse("qkv_hidden_sizes must have 3 numbers.");
  std::vector<Value> parts = split(b, weights, 1, as_sizes(widths));
  const std::vector<Value> biases =
      call.has_input(2) ? split(b, conform(b, call.real(2), {weights.shape()[1]}, "the bias"), 0,
                                as_sizes(widths))
                        : std::vector<Value>();
  for (size_t k = 0; k < parts.size(); ++k) {
    Value y = matmul(b, x, parts[k]);
    if (!biases.empty()) y = combine(b, Op::Add, y, biases[k]);
    parts[k] = split_heads(b, call.narrow(y), call.integer("num_heads"));
  }
  return {parts[0], parts[1], parts[2]};
}

Results import_attention(Call& call, TensorBuilder& b) {
  // It means nothing without do_rotary.
  call.ignore("rotary_embedding_dim");
  if (call.flag("do_rotary") || call.flag("past_present_share_buffer")) {
    refuse("do_rotary and past_present_share_buffer are for GPUs. Optimise the model for a CPU.");
  }
  Projections all = project(call, b);
  Expr past = 0;
  if (call.has_input(4)) {
    Value both = call.input_like(4, all.keys);
    expect_rank(both, 5, "past");
    both = conform(b, both, replaced(both.shape(), 0, 2), "past");
    const Value keys = take(b, both, 0, 0);
    past = prepend_past(b, keys, take(b, both, 0, 1), all);
  }
  const Value scores = masked_scores(call, b, all, past, {.mask = 3, .bias = 5});
  const Value y = attended(call, b, scores, all.values);
  return {y, call.wants_output(1) ? stack(b, {all.keys, all.values}, 0) : Item()};
}

/// The first three inputs, whichever way they are laid out, with their bias.
Projections read_projections(Call& call, TensorBuilder& b) {
  const int64_t heads = call.integer("num_heads");
  const Value query = call.input(0, Types::Float);
  // The packed forms are [batch, time, heads, 3 or 2, size].
  const int packed = query.rank() == 5 ? 0 : 1;
  const bool is_packed = call.input_like(packed, query).rank() == 5;
  const auto read = [&](int position) {
    if (!is_packed || position < packed) {
      const Value x = call.input_like(position, query);
      return x.rank() == 4 && position > 0 ? x : split_heads(b, x, heads);
    }
    const Value x = call.input(packed);
    const Value all = conform(b, x, replaced(x.shape(), 3, 3 - packed), "a packed input");
    return move_axis(b, take(b, all, 3, position - packed), 2, 1);
  };
  std::vector<Value> parts = {read(0), read(1), read(2)};
  if (call.has_input(3)) {
    Extents widths;
    for (const Value& x : parts) widths.push_back(x.extents()[1] * static_size(x.shape()[3]));
    const std::vector<Value> biases = split(b, flattened(b, call.real(3)), 0, as_sizes(widths));
    // Keys and values that come by heads are a cache, which has its bias already.
    const size_t count = !is_packed && call.input(1).rank() == 4 ? 1 : 3;
    for (size_t k = 0; k < count; ++k) {
      const Value bias = reshape(b, biases[k], {parts[k].shape()[1], 1, parts[k].shape()[3]});
      parts[k] = call.narrow(combine(b, Op::Add, widen(b, parts[k]), bias));
    }
  }
  return {parts[0], parts[1], parts[2]};
}

Results import_multi_head_attention(Call& call, TensorBuilder& b) {
  if (call.has_input(8) || call.has_input(9)) {
    refuse("a cache in a shared buffer is not supported. Export the model without buffer sharing.");
  }
  Projections all = read_projections(call, b);
  const Expr past = call.has_input(6) ? prepend_past(b, call.input_like(6, all.keys),
                                                     call.input_like(7, all.keys), all)
                                      : Expr(0);
  const Value scores = masked_scores(call, b, all, past, {.mask = 4, .bias = 5});
  return {attended(call, b, scores, all.values), all.keys, all.values,
          call.wants_output(3) ? call.narrow(scores) : Item()};
}

Results import_rotary_embedding(Call& call, TensorBuilder& b) {
  // ONNX Runtime applies no scale, and the other only relaxes one of its checks.
  call.ignore("scale");
  call.ignore("is_packed_batching");
  const Value input = call.real(0);
  expect_least_rank(input, 3, "the input");
  expect_rank(call.input(2), 2, "a cache");
  const int64_t listed = static_size(call.input(2).shape()[1]);
  const int64_t turned = call.integer("rotary_embedding_dim", 0);
  const int64_t pairs = turned != 0 ? turned / 2 : listed;
  if (pairs < 1 || pairs > listed || turned % 2 != 0) {
    refuse_shapes("rotary_embedding_dim is {}, but the caches list {} pairs.", turned, listed);
  }
  const int64_t given = call.integer("num_heads", 0);
  const int64_t heads = given != 0 ? given : input.extents()[2] / (2 * pairs);
  const Value x = input.rank() == 4 ? input : split_heads(b, input, heads);

  const Value ids = call.input(1, Types::Integer);
  const Shape tokens = {x.shape()[0], x.shape()[2]};
  // A single number is the position of the first token.
  const Value positions =
      ids.rank() <= 1 && ids.count() == 1
          ? b.compute(tokens, [&](const Indices& i) { return to_index(call.scalar(1)) + i[1]; })
          : expand(b, ids, tokens);
  const auto table = [&](int position) {
    const Value cache = conform(b, call.real(position), call.input(2).shape(), "a cache");
    return rows_at(b, slice(b, cache, 1, 0, pairs), positions, pairs);
  };
  const Value cosines = table(2);
  const Value y = call.narrow(rotated(b, x, cosines, table(3), call.flag("interleaved")));
  return input.rank() == 4 ? y : join_heads(b, y);
}

}  // namespace

Operators attention_operators() {
  return {
      {"com.microsoft.Attention", 1, import_attention,
       "Not with `do_rotary`, `past_present_share_buffer` or a mask of 4 dimensions."},
      {"com.microsoft.MultiHeadAttention", 1, import_multi_head_attention,
       "Not with `past_sequence_length` or `cache_indirection`."},
      {"com.microsoft.RotaryEmbedding", 1, import_rotary_embedding},
  };
}

}  // namespace ingot::microsoft
