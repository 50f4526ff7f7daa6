// GroupQueryAttention: a decoder's attention, with rotary embedding and a cache in which each
// sample has a length of its own.

#include <algorithm>

#include "frontend/onnx/operators/microsoft/operators.h"
#include "frontend/onnx/operators/normalization.h"
#include "frontend/onnx/tensors/heads.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"

namespace ingot::microsoft {
namespace {

/// The positions of the inputs.
enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCosines,
  kSines,
  kPositionIds,
  kBias,
  kHeadSink,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

void refuse_other_caches(Call& call) {
  if (call.flag("sliding_window_cache")) {
    refuse("a cache of the window's size is not supported. Export the model with a full cache.");
  }
  // It means nothing for a float cache.
  call.ignore("kv_cache_bit_width");
  for (const auto* name : {"k_quant_type", "v_quant_type"}) {
    if (call.has(name) && call.text(name) != "NONE") {
      refuse("a quantised cache is not supported. Export the model with a float cache.");
    }
  }
}

/// The queries, keys and values of this step as [batch, heads, time, size], widened.
std::vector<Value> read_projections(Call& call, TensorBuilder& b) {
  const int64_t heads = call.integer("num_heads");
  const int64_t shared = call.integer("kv_num_heads");
  if (std::min(heads, shared) < 1 || std::max(heads, shared) > kMaxElements) {
    refuse("the numbers of heads are out of range.");
  }
  if (!call.has_input(kKey)) {
    return split(b, split_heads(b, call.real(kQuery), heads + 2 * shared), 1,
                 {heads, shared, shared});
  }
  const Value queries = split_heads(b, call.real(kQuery), heads);
  const auto read = [&](Input input) {
    const Value x = split_heads(b, call.real(input), shared);
    return conform(b, x, replaced(queries.shape(), 1, shared), "the key or value");
  };
  return {queries, read(kKey), read(kValue)};
}

/// Where each sample's tokens are. Both are int64 [batch].
struct Lengths {
  /// Before this step.
  Value past;
  /// After it.
  Value total;
};

/// A step's tokens come first among its rows, and any padding after them. The run fails if the
/// cache, which has room for `room` tokens, cannot hold the past.
Lengths read_lengths(Call& call, TensorBuilder& b, const Shape& queries, const Expr& room) {
  const auto per_sample = [&](Input input) {
    return convert(b, reshape(b, call.input(input, Types::Integer), {queries[0]}), DType::Int64);
  };
  const Value total = map(b, per_sample(kLastPositions), [](const Expr& last) { return last + 1; });
  const Expr rows = queries[2].extent();
  const Value added = call.has_input(kQueryLengths)
                          ? per_sample(kQueryLengths)
                          : map(b, total, [&](const Expr& count) { return minimum(count, rows); });
  const Value past = map(b, {total, added}, [&](const Operands& v) {
    const Expr is_valid = lt(0, v[0]) & le(0, v[1]) & le(v[1], rows);
    return checked_index(select(is_valid, v[0] - v[1], -1), room + 1);
  });
  return {past, total};
}

Value normalize_heads(Call& call, TensorBuilder& b, const Value& x, Input weights,
                      std::string_view own_epsilon) {
  const double epsilon = call.number(own_epsilon, call.number("qk_norm_epsilon", 1e-6F));
  if (!call.has_input(weights)) return x;
  return combine(b, Op::Mul, rms_normalized(b, x, {3}, epsilon).unit,
                 conform(b, call.real(weights), {x.shape()[3]}, "a norm's weight"));
}

/// [batch, time]: the row of the rotary tables for each token.
Value token_positions(Call& call, TensorBuilder& b, const Shape& queries, const Lengths& lengths,
                      const Expr& total) {
  const Shape tokens = {queries[0], queries[2]};
  if (!call.has_input(kPositionIds)) {
    return b.compute(tokens, [&](const Indices& i) { return lengths.past({i[0]}) + i[1]; });
  }
  const Value given = expand(b, call.input(kPositionIds, Types::Integer), tokens);
  // A first prompt counts on from the very first id.
  const Expr is_first = boolean(!call.has_input(kQueryLengths)) & eq(total, queries[2].extent());
  return b.compute(tokens, [&](const Indices& i) {
    return select(is_first, to_index(given({0, 0})) + i[1], to_index(given(i)));
  });
}

/// A cache of `size` rows: each sample's past, then the rows of this step, then zeros.
Value appended(TensorBuilder& b, const Value& past, const Value& added, const Lengths& lengths,
               const Dim& size) {
  return b.compute(replaced(added.shape(), 2, size), [&](const Indices& i) {
    const auto row_of = [&](const Value& x, const Expr& row) {
      return x.count() == 0 ? literal(x.dtype(), 0)
                            : x(replaced(i, 2, trusted_index(row, x.shape()[2])));
    };
    const Expr row = i[2] - lengths.past({i[0]});
    const Expr rest = guard(lt(row, added.shape()[2].extent()), row_of(added, row), 0);
    return guard(lt(row, 0), row_of(past, i[2]), rest);
  });
}

/// The softmax, with one more score for each head that takes a share and gives no value.
Value softmax_with_sink(TensorBuilder& b, const Value& scores, const Value& sinks) {
  const Value maximum = combine(b, Op::Max, reduce_axes(b, Op::Max, scores, {3}), sinks);
  const auto power = [](const Operands& v) { return unary(Op::Exp, v[0] - v[1]); };
  const Value powers = map(b, {scores, maximum}, power);
  const Value sum = reduce_axes(b, Op::Add, powers, {3});
  return combine(b, Op::Div, powers, combine(b, Op::Add, sum, map(b, {sinks, maximum}, power)));
}

/// Whether a query sees a key, at each [batch, head, query, key].
Element visibility(Call& call, const Lengths& lengths) {
  const bool is_causal = call.flag("causal", true);
  const int64_t window = std::min(call.integer("local_window_size", -1), kMaxElements);
  return [=](const Indices& i) {
    const Expr position = lengths.past({i[0]}) + i[2];
    Expr is_seen = lt(i[3], lengths.total({i[0]}));
    if (is_causal) is_seen = is_seen & le(i[3], position);
    return window >= 0 ? is_seen & lt(position - window, i[3]) : is_seen;
  };
}

Value weights_of(Call& call, TensorBuilder& b, const Value& visible) {
  const bool is_smooth = call.integer("smooth_softmax", -1) == 1;
  if (call.has_input(kHeadSink)) {
    const Value sinks = conform(b, call.real(kHeadSink), {visible.shape()[1]}, "head_sink");
    return softmax_with_sink(b, visible, along_axis(b, sinks, 1, 4));
  }
  if (is_smooth) return softmax_with_sink(b, visible, b.scalar(literal(visible.dtype(), 0)));
  // Only a row of padding can be past the reach of its window.
  return call.integer("local_window_size", -1) >= 0 ? softmax_or_zeros(b, visible, {3})
                                                    : softmax(b, visible, {3});
}

Results import_group_query_attention(Call& call, TensorBuilder& b) {
  refuse_other_caches(call);
  const std::vector<Value> projections = read_projections(call, b);
  Value queries = normalize_heads(call, b, projections[0], kQueryNorm, "q_norm_epsilon");
  Value new_keys = normalize_heads(call, b, projections[1], kKeyNorm, "k_norm_epsilon");
  const Shape shape = new_keys.shape();

  if (call.has_input(kPastKey)) expect_rank(call.input(kPastKey), 4, "past_key");
  const Dim room = call.has_input(kPastKey) ? call.input(kPastKey).shape()[2] : Dim(0);
  const auto past = [&](Input input) {
    if (!call.has_input(kPastKey))
      return b.filled(replaced(shape, 2, 0), literal(queries.dtype(), 0));
    return conform(b, call.real(input), replaced(shape, 2, room), "a cache");
  };
  const Lengths lengths = read_lengths(call, b, shape, room.extent());
  const Expr total = to_index(call.scalar(kTotalLength, Types::Integer));

  const bool pairs_neighbours = call.flag("rotary_interleaved");
  if (call.flag("do_rotary")) {
    expect_rank(call.input(kCosines), 2, "cos_cache");
    const Dim pairs = call.input(kCosines).shape()[1];
    const Value positions = token_positions(call, b, shape, lengths, total);
    const Value cosines = rows_at(b, call.real(kCosines), positions, pairs);
    const Value sines = rows_at(b, call.real(kSines), positions, pairs);
    queries = rotated(b, queries, cosines, sines, pairs_neighbours);
    new_keys = rotated(b, new_keys, cosines, sines, pairs_neighbours);
  } else {
    for (const Input unused : {kCosines, kSines, kPositionIds}) call.item(unused);
  }

  // The cache keeps its size if that is enough, and else grows to the total length. Where that
  // length depends on data, the work is done on the most that it can be.
  const Expr grown = room.extent() + shape[2].extent();
  const bool is_appended_to = b.has_states() && !room.is_static() && shape[0] == Dim(1);
  if (is_appended_to) {
    b.require(eq(total, grown) & eq(lengths.past({0}), room.extent()),
              "a cache that is a state takes no padding. Give a mask of ones, as long as the cache "
              "and the new tokens together.");
  }
  const Expr most = total.op() == Op::Const ? call.dimension(total, kTotalLength).extent()
                    : total.is_size()       ? total
                                            : grown;
  const Dim size = Dim::of(is_appended_to ? grown : maximum(room.extent(), most));
  const auto cache = [&](Input input, const Value& added) {
    return is_appended_to ? concat(b, {past(input), added}, 2)
                          : appended(b, past(input), added, lengths, size);
  };
  const Value keys = cache(kPastKey, new_keys);
  const Value values = cache(kPastValue, projections[2]);
  const auto cut = [&](const Value& x, int axis, const Expr& length) {
    if (is_appended_to || length == size.extent()) return call.narrow(x);
    return call.narrow(
        slice(b, x, axis, 0, b.dimension(checked_index(length, size.extent() + 1), size.bound)));
  };

  const double scale = call.number("scale", 0);
  Value scores = attention_scores(b, queries, keys, scale != 0 ? scale : inverse_root(shape[3]));
  scores = soft_capped(b, scores, call.number("softcap", 0));
  if (call.has_input(kBias)) {
    const Value bias = call.real(kBias);
    expect_rank(bias, 4, "attention_bias");
    const Value padded =
        pad(b, bias, Indices(4, 0), replaced(bias.shape(), 3, size), literal(bias.dtype(), 0));
    scores = combine(b, Op::Add, scores, expand(b, padded, scores.shape()));
  }
  const Element is_seen = visibility(call, lengths);
  const Value weights = weights_of(call, b, masked(b, scores, is_seen));
  const Value y = call.narrow(join_heads(b, grouped_matmul(b, weights, values)));

  const Expr kept = maximum(room.extent(), total);
  Items results = {y, cut(keys, 2, kept), cut(values, 2, kept)};
  const int64_t stage = call.integer("qk_output", 0);
  if (stage < 0 || stage > 2) refuse("qk_output is {}, but must be 0 to 2.", stage);
  if (stage == 1) {
    const auto shown = [&](const Indices& i) { return select(is_seen(i), scores(i), 0); };
    results.emplace_back(cut(b.compute(scores.shape(), shown), 3, total));
  }
  if (stage == 2) results.emplace_back(cut(weights, 3, total));
  return results;
}

}  // namespace

Operators group_query_attention_operators() {
  return {
      {"com.microsoft.GroupQueryAttention", 1, import_group_query_attention,
       "Not with a quantised cache or `sliding_window_cache`."},
  };
}

}  // namespace ingot::microsoft
