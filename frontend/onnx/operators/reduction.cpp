#include <limits>
#include <numbers>

#include "frontend/onnx/tensors/activations.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

ReducedAxes reduced_axes(Call& call) {
  return call.flag("keepdims", true) ? ReducedAxes::Keep : ReducedAxes::Drop;
}

/// What the Reduce operators share.
struct Reducer {
  /// `since` is the opset in which the axes became an input.
  Reducer(Call& call, TensorBuilder& builder, Types types = Types::Numeric, int64_t since = 18)
      : b(builder), x(widen(b, call.input(0, types))), reduced(reduced_axes(call)) {
    axes = distinct_axes(call.attribute_or_input("axes", 1, since).value_or(Extents()), x.rank());
    if (!call.flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, x.rank());
  }

  Value reduce(Op combiner, const Value& terms) const {
    return reduce_axes(b, combiner, terms, axes, reduced);
  }

  /// `op`, which only floats have, of each element.
  Value apply(Op op, const Value& values) const {
    return map(b, values, [&](const Expr& v) {
      return unary(op, is_float(v.dtype()) ? v : cast(DType::Float64, v));
    });
  }

  Value squares() const { return combine(b, Op::Mul, x, x); }

  TensorBuilder& b;
  Value x;
  ReducedAxes reduced;
  std::vector<int> axes;
};

template <Op kCombiner, Types kTypes, int64_t kSince = 18>
Results import_reduce(Call& call, TensorBuilder& b) {
  const Reducer reducer(call, b, kTypes, kSince);
  return call.narrow(reducer.reduce(kCombiner, reducer.x));
}

Results import_reduce_mean(Call& call, TensorBuilder& b) {
  const Reducer reducer(call, b);
  return call.narrow(mean(b, reducer.x, reducer.axes, reducer.reduced));
}

Results import_reduce_l1(Call& call, TensorBuilder& b) {
  const Reducer reducer(call, b);
  const Value magnitudes = map(b, reducer.x, [](const Expr& v) { return unary(Op::Abs, v); });
  return call.narrow(reducer.reduce(Op::Add, magnitudes));
}

Results import_reduce_l2(Call& call, TensorBuilder& b) {
  const Reducer reducer(call, b);
  return call.narrow(reducer.apply(Op::Sqrt, reducer.reduce(Op::Add, reducer.squares())));
}

Results import_reduce_sum_square(Call& call, TensorBuilder& b) {
  const Reducer reducer(call, b);
  return call.narrow(reducer.reduce(Op::Add, reducer.squares()));
}

Results import_reduce_log_sum(Call& call, TensorBuilder& b) {
  const Reducer reducer(call, b);
  return call.narrow(reducer.apply(Op::Log, reducer.reduce(Op::Add, reducer.x)));
}

Results import_reduce_log_sum_exp(Call& call, TensorBuilder& b) {
  const Reducer reducer(call, b);
  const Value x = is_float(reducer.x.dtype()) ? reducer.x : convert(b, reducer.x, DType::Float64);
  // Subtracting an infinite maximum would give NaN.
  const Value shift = map(b, reduce_axes(b, Op::Max, x, reducer.axes), [](const Expr& v) {
    return select(lt(unary(Op::Abs, v), like(v, std::numeric_limits<double>::infinity())), v, 0);
  });
  const Value sum = reducer.reduce(Op::Add, reducer.apply(Op::Exp, combine(b, Op::Sub, x, shift)));
  return call.narrow(
      combine(b, Op::Add, reducer.apply(Op::Log, sum), reshape(b, shift, sum.shape())));
}

template <Op kExtreme>
Results import_arg(Call& call, TensorBuilder& b) {
  const Value x = widen(b, call.input(0, Types::Numeric));
  return position_of_extreme(b, kExtreme, x, normal_axis(call.integer("axis", 0), x.rank()),
                             call.flag("select_last_index"), reduced_axes(call));
}

template <Op kCombiner>
Results import_cumulative(Call& call, TensorBuilder& b) {
  Value x = widen(b, call.input(0, Types::Numeric));
  const int axis = normal_axis(call.constant_integer(1), x.rank());
  const bool is_reversed = call.flag("reverse");
  if (is_reversed) x = reverse(b, x, axis);
  if (call.flag("exclusive")) {
    x = pad(b, x, replaced(Indices(x.rank(), 0), axis, 1), x.shape(),
            Expr(identity_of(kCombiner, x.dtype())));
  }
  x = running(b, kCombiner, x, axis);
  return call.narrow(is_reversed ? reverse(b, x, axis) : x);
}

/// log(exp(x) + exp(y))
Expr log_add_exp(const Expr& x, const Expr& y) {
  // The difference of two equal infinities would be NaN.
  return select(eq(x, y), x + like(x, std::numbers::ln2),
                add_log1p(maximum(x, y), unary(Op::Exp, -unary(Op::Abs, x - y))));
}

/// Each round doubles the stretch of elements that a result covers.
Results import_log_cum_sum_exp(Call& call, TensorBuilder& b) {
  Value y = call.real(0);
  const int axis = normal_axis(call.integer("axis", 0), y.rank());
  for (int64_t covered = 1; covered < y.extents()[axis]; covered *= 2) {
    y = b.compute(y.shape(), [&](const Indices& i) {
      const Expr earlier = y(replaced(i, axis, maximum(i[axis] - covered, 0)));
      return select(lt(i[axis], covered), y(i), log_add_exp(earlier, y(i)));
    });
  }
  return call.narrow(y);
}

}  // namespace

Operators reduction_operators() {
  constexpr std::string_view kAxis = "`axis` is constant.";
  constexpr std::string_view kAxes = "`axes` is constant.";
  return {
      {"ArgMax", 1, import_arg<Op::Max>},
      {"ArgMin", 1, import_arg<Op::Min>},
      {"CumProd", 26, import_cumulative<Op::Mul>, kAxis},
      {"CumSum", 11, import_cumulative<Op::Add>, kAxis},
      {"LogCumSumExp", 29, import_log_cum_sum_exp},
      {"ReduceL1", 1, import_reduce_l1, kAxes},
      {"ReduceL2", 1, import_reduce_l2, kAxes},
      {"ReduceLogSum", 1, import_reduce_log_sum, kAxes},
      {"ReduceLogSumExp", 1, import_reduce_log_sum_exp, kAxes},
      {"ReduceMax", 1, import_reduce<Op::Max, Types::Any>, kAxes},
      {"ReduceMean", 1, import_reduce_mean, kAxes},
      {"ReduceMin", 1, import_reduce<Op::Min, Types::Any>, kAxes},
      {"ReduceProd", 1, import_reduce<Op::Mul, Types::Numeric>, kAxes},
      {"ReduceSum", 1, import_reduce<Op::Add, Types::Numeric, 13>, kAxes},
      {"ReduceSumSquare", 1, import_reduce_sum_square, kAxes},
  };
}

}  // namespace ingot
