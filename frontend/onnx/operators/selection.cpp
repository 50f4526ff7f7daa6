// Operators that pick elements by their values. Most have results whose size depends on data.

#include <algorithm>
#include <limits>

#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

/// The slices of `x` along `axis` at `positions`, a vector of indices that are known to be valid.
Value slices_at(TensorBuilder& b, const Value& x, int axis, const Value& positions) {
  return b.compute(replaced(x.shape(), axis, positions.shape()[0]), [&](const Indices& i) {
    return x(replaced(i, axis, trusted_index(positions({i[axis]}), x.shape()[axis])));
  });
}

Value sorting_order(TensorBuilder& b, const Value& vector) {
  return b.add(ArgSort{widen(b, vector), 0, false}, DType::Int64, vector.shape());
}

Results import_non_zero(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const Value positions = nonzero_positions(b, x);
  return b.compute({x.rank(), positions.shape()[0]}, [&](const Indices& i) {
    Expr rest = trusted_index(positions({i[1]}), x.count());
    Indices coordinates(std::max(x.rank(), 1));
    for (int axis = x.rank() - 1; axis > 0; --axis) {
      coordinates[axis] = floor_mod(rest, x.shape()[axis].extent());
      rest = floor_div(rest, x.shape()[axis].extent());
    }
    coordinates[0] = rest;
    return pick(i[0], coordinates);
  });
}

/// The first input and the axis to work along. Without that attribute, the input is flattened.
std::pair<Value, int> input_and_axis(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  if (!call.has("axis")) return {flattened(b, x), 0};
  return {x, normal_axis(call.integer("axis"), x.rank())};
}

Results import_compress(Call& call, TensorBuilder& b) {
  const auto [x, axis] = input_and_axis(call, b);
  Value condition = call.input(1, Types::Bool);
  expect_rank(condition, 1, "the condition");
  const Dim& own = x.shape()[axis];
  if (condition.shape()[0] != own) {
    const Expr shorter = minimum(condition.shape()[0].extent(), own.extent());
    condition = slice(b, condition, 0, 0, b.dimension(shorter, own.bound));
  }
  return slices_at(b, x, axis, nonzero_positions(b, condition));
}

Results import_top_k(Call& call, TensorBuilder& b) {
  const Value x = call.input(0, Types::Numeric);
  const int axis = normal_axis(call.integer("axis", -1), x.rank());
  const Dim& length = x.shape()[axis];
  // Any order will do where it is not asked for.
  call.ignore("sorted");
  const Expr k =
      call.opset() < 10 ? Expr(call.integer("k")) : to_index(call.scalar(1, Types::Integer));
  if (k.range().high < 0 || k.range().low > length.bound) {
    refuse_shapes("k is outside the {} elements of axis {}.", length.bound, axis);
  }
  const Dim checked =
      b.dimension(checked_index(k, length.extent() + 1), std::min(k.range().high, length.bound));
  const Shape shape = replaced(x.shape(), axis, checked);
  const Value order =
      b.add(ArgSort{widen(b, x), axis, call.flag("largest", true)}, DType::Int64, shape);
  const Value values = b.compute(shape, [&](const Indices& i) {
    return x(replaced(i, axis, trusted_index(order(i), length)));
  });
  return {values, order};
}

/// The order that sorts the rows of a matrix, keeping equal ones as they are.
Value order_of_rows(TensorBuilder& b, const Value& rows) {
  const int64_t width = static_size(rows.shape()[1]);
  const Value unsorted = b.compute({rows.shape()[0]}, [](const Indices& i) { return i[0]; });
  // One stable sort for each column, from the last.
  const auto by_column = [&](const Expr& step, const Items& state) {
    const auto& order = std::get<Value>(state[0]);
    const Value keys = slices_at(b, take(b, rows, 1, width - 1 - step), 0, order);
    return Iteration{{slices_at(b, order, 0, sorting_order(b, keys))}};
  };
  return std::get<Value>(
      repeat(b, {.trip_count = width, .initial = {unsorted}, .body = by_column})[0]);
}

/// y[positions[i]] = values[i], where `positions` is a permutation.
Value placed_at(TensorBuilder& b, const Value& positions, const Element& values) {
  const Shape& shape = positions.shape();
  return scatter(b, b.filled(shape, 0), shape, [&](const Indices& i) {
    return Write{{trusted_index(positions(i), shape[0])}, values(i)};
  });
}

Results import_unique(Call& call, TensorBuilder& b) {
  const auto [x, axis] = input_and_axis(call, b);
  const Dim length = x.shape()[axis];
  const Dim width = merged(b, removed(x.shape(), axis));
  const Value rows = reshape(b, move_axis(b, x, axis, 0), {length, width});
  const Value order = order_of_rows(b, rows);
  const Value sorted = slices_at(b, rows, 0, order);
  const Value is_first = b.compute({length}, [&](const Indices& i) {
    const Expr differs = reduce(Op::Or, Shape{width}, [&](const Indices& k) {
      return ne(sorted({i[0], k[0]}), sorted({maximum(i[0] - 1, 0), k[0]}));
    });
    return eq(i[0], 0) | differs;
  });
  const Value starts = nonzero_positions(b, is_first);
  const Dim kinds = starts.shape()[0];
  const Value kind_numbers = running(b, Op::Add, convert(b, is_first, DType::Int64), 0);

  Value firsts = slices_at(b, order, 0, starts);
  Value inverse = placed_at(b, order, [&](const Indices& i) { return kind_numbers(i) - 1; });
  Value counts = b.compute({kinds}, [&](const Indices& i) {
    return guard(lt(i[0] + 1, kinds.extent()), starts({i[0] + 1}), length.extent()) - starts(i);
  });
  if (!call.flag("sorted", true)) {
    const Value by_arrival = sorting_order(b, firsts);
    firsts = slices_at(b, firsts, 0, by_arrival);
    counts = slices_at(b, counts, 0, by_arrival);
    inverse =
        slices_at(b, placed_at(b, by_arrival, [](const Indices& i) { return i[0]; }), 0, inverse);
  }
  return {slices_at(b, x, axis, firsts), firsts, inverse, counts};
}

/// Each box as its two lower coordinates, then its two upper ones.
Value box_corners(TensorBuilder& b, const Value& boxes, bool is_centred) {
  return b.compute(boxes.shape(), [&](const Indices& i) {
    const Expr first = boxes(replaced(i, 2, floor_mod(i[2], 2)));
    const Expr second = boxes(replaced(i, 2, floor_mod(i[2], 2) + 2));
    return is_centred ? select(lt(i[2], 2), first - second / 2, first + second / 2)
                      : select(lt(i[2], 2), minimum(first, second), maximum(first, second));
  });
}

Results import_non_max_suppression(Call& call, TensorBuilder& b) {
  const Value scores = convert(b, call.input(1, Types::Float), DType::Float32);
  expect_rank(scores, 3, "the scores");
  const Shape& shape = scores.shape();
  const Value boxes = conform(b, convert(b, call.input(0, Types::Float), DType::Float32),
                              {shape[0], shape[2], 4}, "the boxes");
  const auto threshold = [&](int position, double fallback) {
    return b.scalar(call.has_input(position)
                        ? cast(DType::Float32, call.scalar(position, Types::Float))
                        : literal(DType::Float32, fallback));
  };
  const Expr most =
      call.has_input(2) ? clamp(to_index(call.scalar(2, Types::Integer)), 0, shape[2].bound) : 0;
  NonMaxSuppression node = {box_corners(b, boxes, call.flag("center_point_box")), scores,
                            b.scalar(most), threshold(3, 0),
                            threshold(4, -std::numeric_limits<double>::infinity())};
  const int64_t bound = shape[0].bound * shape[1].bound * most.range().high;
  if (bound == 0) return b.filled({0, 3}, 0);
  const Value count = b.declare(DType::Int64, {});
  const Value selected = b.declare(DType::Int64, {TensorBuilder::adopt(bound, count), 3});
  return b.graph().add(std::move(node), {count, selected}).back();
}

}  // namespace

Operators selection_operators() {
  return {
      {"Compress", 9, import_compress}, {"NonMaxSuppression", 10, import_non_max_suppression},
      {"NonZero", 9, import_non_zero},  {"TopK", 1, import_top_k},
      {"Unique", 11, import_unique},
  };
}

}  // namespace ingot
