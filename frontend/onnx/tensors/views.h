#pragma once

#include "frontend/onnx/tensors/tensor_builder.h"

// Operations that only move elements. All of them accept sizes that are not constant, and check at
// run time what they cannot check at once.
namespace ingot {

/// Refuses `x` unless it has this rank. Messages call it `what`.
void expect_rank(const Value& x, int rank, std::string_view what);
void expect_least_rank(const Value& x, int rank, std::string_view what);
/// `x` under `shape`, whose true sizes must be those that it has.
Value conform(TensorBuilder& b, const Value& x, const Shape& shape, std::string_view what);

Value reshape(TensorBuilder& b, const Value& x, const Shape& shape);
/// One dimension with as many elements as `shape`.
Dim merged(TensorBuilder& b, const Shape& shape);
Value flattened(TensorBuilder& b, const Value& x);
/// A vector as a tensor of `rank` dimensions that extends along `axis`, ready for broadcasting.
Value along_axis(TensorBuilder& b, const Value& vector, int axis, int rank);
Value unsqueeze(TensorBuilder& b, const Value& x, int axis);
/// Dimension i of the result is dimension `order[i]` of `x`.
Value transpose(TensorBuilder& b, const Value& x, const std::vector<int>& order);
Value move_axis(TensorBuilder& b, const Value& x, int from, int to);

/// `size` elements along `axis`, from `start` on.
Value slice(TensorBuilder& b, const Value& x, int axis, const Expr& start, const Dim& size);
/// The elements at `index` along `axis`, without that dimension.
Value take(TensorBuilder& b, const Value& x, int axis, const Expr& index);
Value reverse(TensorBuilder& b, const Value& x, int axis);
/// Reverses the first `lengths[j]` elements along `axis`, where j is the index along `batch_axis`.
Value reverse_within(TensorBuilder& b, const Value& x, int axis, const Value& lengths,
                     int batch_axis);
/// `x` cut along `axis` into pieces of `sizes`, which must add up.
std::vector<Value> split(TensorBuilder& b, const Value& x, int axis, const Indices& sizes);
/// `x` moved by `offsets` within a tensor of `shape` that holds `fill` elsewhere.
Value pad(TensorBuilder& b, const Value& x, const Indices& offsets, const Shape& shape,
          const Expr& fill);

Value concat(TensorBuilder& b, std::vector<Value> pieces, int axis);
/// Joins `pieces` along a new axis.
Value stack(TensorBuilder& b, std::vector<Value> pieces, int axis);

/// The shape that all of `shapes` broadcast to, by NumPy's rules.
Shape broadcast_shapes(TensorBuilder& b, const std::vector<Shape>& shapes);
/// Where an operand of shape `from` is read for the element `indices` of a result of shape `to`.
Indices broadcast_indices(TensorBuilder& b, const Shape& from, const Shape& to,
                          const Indices& indices);
Value expand(TensorBuilder& b, const Value& x, const Shape& shape);

}  // namespace ingot
