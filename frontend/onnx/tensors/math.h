#pragma once

#include "frontend/onnx/tensors/tensor_builder.h"

// Arithmetic on whole tensors, in the forms that the kernels are matched by.
namespace ingot {

using Operands = std::vector<Expr>;

Value convert(TensorBuilder& b, const Value& x, DType type);
/// A half type as float32; anything else as it is.
Value widen(TensorBuilder& b, const Value& x);

Value map(TensorBuilder& b, const Value& x, const std::function<Expr(const Expr&)>& function);
/// `function` of one element of each input, with broadcasting.
Value map(TensorBuilder& b, const std::vector<Value>& inputs,
          const std::function<Expr(const Operands&)>& function);
Value combine(TensorBuilder& b, Op op, const Value& x, const Value& y);

enum class ReducedAxes : uint8_t { Keep, Drop };

Value reduce_axes(TensorBuilder& b, Op combiner, const Value& x, const std::vector<int>& axes,
                  ReducedAxes reduced = ReducedAxes::Keep);
Value mean(TensorBuilder& b, const Value& x, const std::vector<int>& axes,
           ReducedAxes reduced = ReducedAxes::Keep);
/// The int64 position along `axis` of the first or last Min or Max. A NaN counts as that.
Value position_of_extreme(TensorBuilder& b, Op extreme, const Value& x, int axis, bool is_last,
                          ReducedAxes reduced);
Value softmax(TensorBuilder& b, const Value& x, const std::vector<int>& axes);
/// The same, but zeros where all of a row is minus infinity.
Value softmax_or_zeros(TensorBuilder& b, const Value& x, const std::vector<int>& axes);
Value log_softmax(TensorBuilder& b, const Value& x, const std::vector<int>& axes);
/// The inclusive running Add or Mul.
Value running(TensorBuilder& b, Op combiner, const Value& x, int axis);

/// NumPy's matmul. The result has the accumulator type.
Value matmul(TensorBuilder& b, const Value& x, const Value& y);
/// With the last two dimensions exchanged.
Value transposed(TensorBuilder& b, const Value& x);

/// The row-major positions of the elements that are not zero, as an int64 vector.
Value nonzero_positions(TensorBuilder& b, const Value& x);

/// What a scatter does at one point of its space.
struct Write {
  Indices indices;
  Expr value;
  Expr condition = boolean(true);
};

/// A copy of `base` after each point's write, which `combiner` joins with what is there, if given.
Value scatter(TensorBuilder& b, const Value& base, const Shape& space,
              const std::function<Write(const Indices&)>& write,
              std::optional<Op> combiner = std::nullopt);

}  // namespace ingot
