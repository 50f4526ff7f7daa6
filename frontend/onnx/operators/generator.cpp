// Operators that make a tensor from a description of it.

#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

Results import_constant(Call& call, TensorBuilder& b) {
  if (call.has("sparse_value")) return {call.tensor("sparse_value")};
  if (call.has("value_int")) return b.scalar(call.integer("value_int"));
  if (call.has("value_float")) return b.scalar(literal(DType::Float32, call.number("value_float")));
  if (call.has("value_ints")) {
    const Extents values = call.integers("value_ints");
    return b.constant(Tensor::of_integers(DType::Int64, {std::ssize(values)}, values));
  }
  if (call.has("value_floats")) {
    const std::vector<double> values = call.numbers("value_floats");
    return b.constant(Tensor::of_floats(DType::Float32, {std::ssize(values)}, values));
  }
  if (call.attribute("value_string") != nullptr || call.attribute("value_strings") != nullptr) {
    return {Unusable{"string"}};
  }
  return {call.tensor("value")};
}

Results import_constant_of_shape(Call& call, TensorBuilder& b) {
  if (!call.has("value")) return b.filled(call.shape(0), literal(DType::Float32, 0));
  const Value value = tensor_in(call.tensor("value"), "the value");
  if (value.count() != 1) refuse("the value must have one element.");
  return b.filled(call.shape(0), b.elements(value).front());
}

/// max(ceil((limit - start) / delta), 0).
Dim range_size(Call& call) {
  if (is_float(call.input(0).dtype())) {
    const Expr start = widen(call.scalar(0));
    const Expr span = cast(DType::Float64, widen(call.scalar(1)) - start);
    const Expr steps = unary(Op::Ceil, span / cast(DType::Float64, call.scalar(2)));
    return call.dimension(maximum(to_index(steps), 0), 1);
  }
  const Expr start = to_index(call.scalar(0));
  const Expr span = to_index(call.scalar(1)) - start;
  const Expr delta = to_index(call.scalar(2));
  const Expr size = span.is_size() && span.has_symbols() && delta.range().low > 0
                        ? ceil_div(span, delta)
                        : -floor_div(-span, delta);
  return call.dimension(maximum(size, 0), start.op() == Op::Const ? 1 : 0);
}

Results import_range(Call& call, TensorBuilder& b) {
  const DType type = call.inputs(Types::Numeric).front().dtype();
  call.ignore("stash_type");
  const Expr start = widen(call.scalar(0));
  const Expr delta = widen(call.scalar(2));
  call.scalar(1);
  if (eq(delta, 0) == boolean(true)) refuse("delta is zero.");
  return b.compute({range_size(call)}, [&](const Indices& i) {
    return cast(type, start + cast(delta.dtype(), i[0]) * delta);
  });
}

Results import_eye_like(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  expect_rank(x, 2, "the input");
  const DType type = call.dtype("dtype", x.dtype());
  const int64_t diagonal = call.integer("k", 0);
  return b.compute(x.shape(),
                   [&](const Indices& i) { return cast(type, eq(i[1] - i[0], diagonal)); });
}

Results import_one_hot(Call& call, TensorBuilder& b) {
  const Value indices = convert(b, call.input(0, Types::Numeric), DType::Int64);
  const Dim depth = call.dimension(to_index(call.scalar(1, Types::Numeric)), 1);
  const Value values = reshape(b, call.input(2), {2});
  const int axis = normal_axis(call.integer("axis", -1), indices.rank() + 1);
  const bool counts_from_end = call.opset() >= 11;
  return b.compute(inserted(indices.shape(), axis, depth), [&](const Indices& i) {
    const Expr index = indices(removed(i, axis));
    const Expr from_end = boolean(counts_from_end) & eq(index, i[axis] - depth.extent());
    return select(eq(index, i[axis]) | from_end, values({1}), values({0}));
  });
}

/// The coordinate within [-1, 1] of cell `index` of `size`.
Expr cell_centre(const Expr& index, const Expr& size, bool aligns_corners, DType type) {
  const Expr numerator = cast(type, index * 2 + (aligns_corners ? 0 : 1));
  return numerator / cast(type, maximum(aligns_corners ? size - 1 : size, 1)) - 1;
}

Results import_affine_grid(Call& call, TensorBuilder& b) {
  const Shape size = call.shape(1);
  const bool aligns_corners = call.flag("align_corners");
  if (size.size() != 4 && size.size() != 5) refuse("the size must have 4 or 5 elements.");
  const Shape space = part(size, 2);
  const int64_t rank = std::ssize(space);
  const Value theta = conform(b, call.real(0), {size[0], rank, rank + 1}, "theta");
  return call.narrow(b.compute(chain(inserted(space, 0, size[0]), {rank}), [&](const Indices& i) {
    Expr sum = theta({i[0], i.back(), rank});
    // The first coordinate is along the last dimension.
    for (int64_t k = 0; k < rank; ++k) {
      const Expr extent = space[rank - 1 - k].extent();
      sum = sum + theta({i[0], i.back(), k}) *
                      cell_centre(i[rank - k], extent, aligns_corners, theta.dtype());
    }
    return sum;
  }));
}

}  // namespace

Operators generator_operators() {
  return {
      {"AffineGrid", 20, import_affine_grid, "`size` is bounded."},
      {"Constant", 1, import_constant},
      {"ConstantOfShape", 9, import_constant_of_shape, "The shape is bounded."},
      {"EyeLike", 9, import_eye_like},
      {"OneHot", 9, import_one_hot, "`depth` is bounded."},
      {"Range", 11, import_range, "Its length is bounded."},
  };
}

}  // namespace ingot
