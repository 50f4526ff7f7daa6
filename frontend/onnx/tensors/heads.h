#pragma once

#include "frontend/onnx/tensors/tensor_builder.h"

// What the attention operators share. Their tensors are [batch, heads, time, size].
namespace ingot {

/// From [batch, time, heads x size].
Value split_heads(TensorBuilder& b, const Value& x, int64_t heads);
/// Back to [batch, time, heads x size].
Value join_heads(TensorBuilder& b, const Value& x);
/// The matmul of [batch, heads, m, k] and [batch, fewer heads, k, n]. Neighbouring heads share.
Value grouped_matmul(TensorBuilder& b, const Value& x, const Value& y);

/// The usual scale of the scores, for heads of this size.
double inverse_root(const Dim& size);
/// [batch, heads, queries, keys], in the accumulator type.
Value attention_scores(TensorBuilder& b, const Value& queries, const Value& keys, double scale);
/// cap * tanh(scores / cap), or `scores` as they are if `cap` is 0.
Value soft_capped(TensorBuilder& b, const Value& scores, double cap);
/// `scores` with minus infinity wherever `is_seen` of their indices is false.
Value masked(TensorBuilder& b, const Value& scores, const Element& is_seen);

/// The rows of a table of cosines or sines at `positions`, which are [batch, time]. Each row has
/// `pairs` elements.
Value rows_at(TensorBuilder& b, const Value& table, const Value& positions, const Dim& pairs);
/// The first elements of each head of `x`, turned in pairs. The tables are [batch, time, pairs]. A
/// pair is two neighbours, or else one element from each half.
Value rotated(TensorBuilder& b, const Value& x, const Value& cosines, const Value& sines,
              bool pairs_neighbours);

}  // namespace ingot
