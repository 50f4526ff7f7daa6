#include "frontend/onnx/tensors/math.h"

#include <algorithm>
#include <limits>

#include "frontend/onnx/tensors/activations.h"
#include "frontend/onnx/tensors/views.h"

namespace ingot {
namespace {

/// The shapes on either side of a reduction, and the way between their indices.
class Reduction {
 public:
  Reduction(const Shape& shape, const std::vector<int>& axes, ReducedAxes reduced)
      : keeps_(reduced == ReducedAxes::Keep), is_reduced_(shape.size()) {
    for (const int axis : axes) is_reduced_[axis] = 1;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      (is_reduced_[axis] != 0 ? over_ : result_).push_back(shape[axis]);
      if (is_reduced_[axis] != 0 && keeps_) result_.emplace_back(1);
    }
  }

  const Shape& result() const { return result_; }
  const Shape& over() const { return over_; }

  Indices source(const Indices& outer, const Indices& inner) const {
    Indices indices;
    auto next_outer = outer.begin();
    auto next_inner = inner.begin();
    for (const char is_reduced : is_reduced_) {
      indices.push_back(is_reduced != 0 ? *next_inner++ : *next_outer);
      if (is_reduced == 0 || keeps_) ++next_outer;
    }
    return indices;
  }

 private:
  bool keeps_;
  std::vector<char> is_reduced_;
  Shape result_;
  Shape over_;
};

Value exponentials_below_maximum(TensorBuilder& b, const Value& x, const Value& maximum) {
  return map(b, {x, maximum}, [](const Operands& v) { return unary(Op::Exp, v[0] - v[1]); });
}

}  // namespace

Value convert(TensorBuilder& b, const Value& x, DType type) {
  if (x.dtype() == type) return x;
  return map(b, x, [&](const Expr& v) { return cast(type, v); });
}

Value widen(TensorBuilder& b, const Value& x) { return convert(b, x, accumulator_type(x.dtype())); }

Value map(TensorBuilder& b, const Value& x, const std::function<Expr(const Expr&)>& function) {
  return b.compute(x.shape(), [&](const Indices& i) { return function(x(i)); });
}

Value map(TensorBuilder& b, const std::vector<Value>& inputs,
          const std::function<Expr(const Operands&)>& function) {
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const Value& input : inputs) shapes.push_back(input.shape());
  const Shape shape = broadcast_shapes(b, shapes);
  return b.compute(shape, [&](const Indices& i) {
    Operands operands;
    for (const Value& x : inputs) operands.push_back(x(broadcast_indices(b, x.shape(), shape, i)));
    return function(operands);
  });
}

Value combine(TensorBuilder& b, Op op, const Value& x, const Value& y) {
  return map(b, {x, y}, [&](const Operands& v) { return binary(op, v[0], v[1]); });
}

Value reduce_axes(TensorBuilder& b, Op combiner, const Value& x, const std::vector<int>& axes,
                  ReducedAxes reduced) {
  const Reduction reduction(x.shape(), axes, reduced);
  if (b.is_followed(x) && std::ssize(axes) == x.rank() && !is_float(x.dtype())) {
    // Written out, so that the product of a shape keeps its bound.
    Expr total(identity_of(combiner, x.dtype()));
    for (const Expr& element : b.elements(x)) total = binary(combiner, total, element);
    return b.filled(reduction.result(), total);
  }
  return b.compute(reduction.result(), [&](const Indices& i) {
    return reduce(combiner, reduction.over(),
                  [&](const Indices& k) { return x(reduction.source(i, k)); });
  });
}

Value mean(TensorBuilder& b, const Value& x, const std::vector<int>& axes, ReducedAxes reduced) {
  const Expr count = cast(x.dtype(), count_of(Reduction(x.shape(), axes, reduced).over()));
  return map(b, reduce_axes(b, Op::Add, x, axes, reduced),
             [&](const Expr& sum) { return sum / count; });
}

Value position_of_extreme(TensorBuilder& b, Op extreme, const Value& x, int axis, bool is_last,
                          ReducedAxes reduced) {
  const Reduction reduction(x.shape(), {axis}, reduced);
  const Value best = reduce_axes(b, extreme, x, {axis}, reduced);
  const int64_t bound = x.extents()[axis];
  if (bound == 0 && best.count() > 0)
    refuse_shapes("an empty axis has no largest or least element.");
  // Positions of 32 bits fill a vector as the elements do.
  const DType type = bound < INT32_MAX ? DType::Int32 : DType::Int64;
  const Expr elsewhere = integer_literal(type, is_last ? 0 : bound - 1);
  return b.compute(reduction.result(), [&](const Indices& i) {
    const Expr position =
        reduce(is_last ? Op::Max : Op::Min, reduction.over(), [&](const Indices& k) {
          const Expr element = x(reduction.source(i, k));
          return select(eq(element, best(i)) | ne(element, element), cast(type, k[0]), elsewhere);
        });
    return cast(DType::Int64, position);
  });
}

Value softmax(TensorBuilder& b, const Value& x, const std::vector<int>& axes) {
  const Value powers = exponentials_below_maximum(b, x, reduce_axes(b, Op::Max, x, axes));
  return combine(b, Op::Div, powers, reduce_axes(b, Op::Add, powers, axes));
}

Value softmax_or_zeros(TensorBuilder& b, const Value& x, const std::vector<int>& axes) {
  const Value maximum = reduce_axes(b, Op::Max, x, axes);
  const Value powers = exponentials_below_maximum(b, x, maximum);
  const Expr masked = literal(x.dtype(), -std::numeric_limits<double>::infinity());
  return map(b, {maximum, powers, reduce_axes(b, Op::Add, powers, axes)},
             [&](const Operands& v) { return select(eq(v[0], masked), 0, v[1] / v[2]); });
}

Value log_softmax(TensorBuilder& b, const Value& x, const std::vector<int>& axes) {
  const Value maximum = reduce_axes(b, Op::Max, x, axes);
  const auto sum = [&](const std::function<Expr(const Expr&)>& of_gap) {
    const Value terms =
        map(b, {x, maximum}, [&](const Operands& v) { return of_gap(v[0] - v[1]); });
    return reduce_axes(b, Op::Add, terms, axes);
  };
  // The maximum's own term, 1, stays out of the sum, where it would swallow small ones.
  const Value lesser =
      sum([](const Expr& gap) { return select(eq(gap, 0), 0, unary(Op::Exp, gap)); });
  const Value maxima = sum([](const Expr& gap) { return cast(gap.dtype(), eq(gap, 0)); });
  const Value logarithm = map(b, {lesser, maxima}, [](const Operands& v) {
    return add_log1p(like(v[0], 0), v[0] + (v[1] - 1));
  });
  return map(b, {x, maximum, logarithm}, [](const Operands& v) { return v[0] - v[1] - v[2]; });
}

Value running(TensorBuilder& b, Op combiner, const Value& x, int axis) {
  return b.add(Scan{x, axis, combiner}, x.dtype(), x.shape());
}

Value matmul(TensorBuilder& b, const Value& x, const Value& y) {
  expect_least_rank(x, 1, "the first factor");
  expect_least_rank(y, 1, "the second factor");
  const int x_batch = std::max(x.rank() - 2, 0);
  const int y_batch = std::max(y.rank() - 2, 0);
  // A constant factor stays one.
  const Dim depth = x.shape().back().is_static() ? x.shape().back() : y.shape()[y_batch];
  const Value left = conform(b, x, replaced(x.shape(), x.rank() - 1, depth), "the first factor");
  const Value right = conform(b, y, replaced(y.shape(), y_batch, depth), "the second factor");
  const Shape x_batches = part(x.shape(), 0, x_batch);
  const Shape y_batches = part(y.shape(), 0, y_batch);
  const Shape batches = broadcast_shapes(b, {x_batches, y_batches});
  Shape shape = batches;
  if (x.rank() > 1) shape.push_back(x.shape()[x_batch]);
  if (y.rank() > 1) shape.push_back(y.shape().back());
  return b.compute(shape, [&](const Indices& i) {
    return reduce(Op::Add, Shape{depth}, [&](const Indices& k) {
      Indices at_x = broadcast_indices(b, x_batches, batches, i);
      Indices at_y = chain(broadcast_indices(b, y_batches, batches, i), k);
      if (x.rank() > 1) at_x.push_back(i[batches.size()]);
      if (y.rank() > 1) at_y.push_back(i.back());
      return widen(left(chain(at_x, k))) * cast(accumulator_type(x.dtype()), right(at_y));
    });
  });
}

Value transposed(TensorBuilder& b, const Value& x) {
  return move_axis(b, x, x.rank() - 1, x.rank() - 2);
}

Value nonzero_positions(TensorBuilder& b, const Value& x) {
  return b.positions_once(x, [&] {
    const Value marks = flattened(
        b, map(b, x, [](const Expr& v) { return cast(DType::Int64, cast(DType::Bool, v)); }));
    const Value total = reduce_axes(b, Op::Add, marks, {0}, ReducedAxes::Drop);
    const Dim count = b.dimension(total({}), x.count());
    const Value places = running(b, Op::Add, marks, 0);
    return scatter(b, b.filled({count}, 0), marks.shape(), [&](const Indices& i) {
      return Write{{trusted_index(places(i) - 1, count)}, i[0], ne(marks(i), 0)};
    });
  });
}

Value scatter(TensorBuilder& b, const Value& base, const Shape& space,
              const std::function<Write(const Indices&)>& write, std::optional<Op> combiner) {
  if (count_of(space) == Expr(0) || base.count() == 0) return base;
  const DType type = b.working_type(base.dtype());
  Scatter node = {.base = convert(b, base, type),
                  .axes = make_axes("i", space),
                  .current = variable("current", type)};
  const Write point = write(indices_of(node.axes));
  node.condition = point.condition;
  node.indices = point.indices;
  const Expr value = b.in_working_type(point.value);
  node.update = combiner ? cast(type, binary(*combiner, widen(node.current), widen(value))) : value;
  return convert(b, b.add(std::move(node), type, base.shape()), base.dtype());
}

}  // namespace ingot
