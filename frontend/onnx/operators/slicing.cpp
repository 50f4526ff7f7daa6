// Operators that cut tensors apart, join them, or pad them.

#include <algorithm>

#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

/// Exporters write "to the end" as the largest int64, on which arithmetic would wrap.
Expr within_reach(const Expr& position) {
  return clamp(position, -2 * kMaxElements, 2 * kMaxElements);
}

Extents first_axes(size_t count) {
  const std::vector<int> axes = axis_range(0, static_cast<int>(count));
  return {axes.begin(), axes.end()};
}

struct Stretch {
  Expr first;
  int64_t step;
  Dim size;
};

Stretch stretch_of(TensorBuilder& b, const Dim& dim, const Expr& start, const Expr& end,
                   int64_t step) {
  if (step == 0) refuse("a step is zero.");
  step = std::clamp(step, -kMaxElements, kMaxElements);
  const Expr size = dim.extent();
  const auto place = [&](const Expr& given, int64_t lowest) {
    const Expr position = within_reach(given);
    Expr highest = step > 0 ? size : size - 1;
    // Without this case the simplifier could not see that the end is the size itself.
    if (position.range().low >= dim.bound) return highest;
    return clamp(select(lt(position, 0), position + size, position), lowest, highest);
  };
  const Expr first = place(start, 0);
  const Expr span = step > 0 ? place(end, 0) - first : first - place(end, -1);
  // In x[i:i+k], k bounds the size wherever i is.
  const int64_t length = step > 0 ? (end - start).as_integer().value_or(-1) : -1;
  const bool is_bounded_by_length = length >= 0 && start.op() != Op::Const;
  const int64_t most = is_bounded_by_length ? std::min(length, dim.bound) : dim.bound;
  const int64_t stride = std::abs(step);
  return {first, step, b.dimension(floor_div(span + (stride - 1), stride), ceil_div(most, stride))};
}

Results import_slice(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const auto positions = [&](std::string_view name, int position) {
    if (call.opset() >= 10) return call.index_list(position);
    const Extents given = call.integers(name);
    return Indices(given.begin(), given.end());
  };
  const Indices starts = positions("starts", 1);
  const Indices ends = positions("ends", 2);
  const std::vector<int> axes = normal_axes(
      call.attribute_or_input("axes", 3, 10).value_or(first_axes(starts.size())), x.rank());
  const Extents steps = call.has_input(4) ? call.constant_integers(4) : Extents(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    refuse("starts, ends, axes and steps differ in length.");
  }
  Shape shape = x.shape();
  std::vector<Stretch> stretches;
  for (size_t k = 0; k < axes.size(); ++k) {
    stretches.push_back(stretch_of(b, shape[axes[k]], starts[k], ends[k], steps[k]));
    shape[axes[k]] = stretches.back().size;
  }
  return b.compute(shape, [&](Indices i) {
    for (size_t k = 0; k < axes.size(); ++k) {
      i[axes[k]] = stretches[k].first + i[axes[k]] * stretches[k].step;
    }
    return x(i);
  });
}

/// From opset 18 the last piece may be shorter than the others.
Indices equal_sizes(Call& call, const Expr& total) {
  const int64_t count = call.integer("num_outputs", call.output_count());
  if (count != call.output_count() || count == 0) {
    refuse("num_outputs is {}, but the node has {} outputs.", count, call.output_count());
  }
  Indices sizes(count, ceil_div(total, count));
  if (call.opset() >= 18) sizes.back() = total - sizes.front() * (count - 1);
  return sizes;
}

Results import_split(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const int axis = normal_axis(call.integer("axis", 0), x.rank());
  Indices sizes = call.opset() < 13   ? as_sizes(call.integers("split", Extents()))
                  : call.has_input(1) ? call.index_list(1)
                                      : Indices();
  if (sizes.empty()) sizes = equal_sizes(call, x.shape()[axis].extent());
  if (std::ssize(sizes) != call.output_count()) {
    refuse("it lists {} sizes for {} outputs.", sizes.size(), call.output_count());
  }
  const std::vector<Value> pieces = split(b, x, axis, sizes);
  return Items(pieces.begin(), pieces.end());
}

Results import_concat(Call& call, TensorBuilder& b) {
  const std::vector<Value> pieces = call.inputs();
  int rank = 0;
  for (const Value& piece : pieces) rank = std::max(rank, piece.rank());
  return concat(b, pieces, normal_axis(call.integer("axis"), rank));
}

/// Where an element `offset` from the start of `dim` comes from, when it may lie outside.
Expr folded_index(std::string_view mode, const Expr& offset, const Dim& dim) {
  const Expr last = dim.extent() - 1;
  if (mode == "edge") return trusted_index(minimum(offset, last), dim);
  if (mode == "wrap") return floor_mod(offset, dim.extent());
  const auto magnitude = [](const Expr& x) { return maximum(x, -x); };
  const int64_t least = last.range().low;
  const bool reflects_once = offset.range().low >= -least && offset.range().high <= 2 * least;
  const Expr phase = reflects_once ? magnitude(offset) : floor_mod(offset, maximum(last * 2, 1));
  return trusted_index(last - magnitude(last - phase), dim);
}

/// The padding before each dimension of the input, then after each.
Indices pad_amounts(Call& call, int rank) {
  Indices given;
  if (call.opset() < 11) {
    const Extents attribute = call.integers("pads");
    given.assign(attribute.begin(), attribute.end());
  } else {
    given = call.index_list(1);
  }
  const std::vector<int> axes =
      call.has_input(3) ? normal_axes(call.constant_integers(3), rank) : axis_range(0, rank);
  if (given.size() != 2 * axes.size()) {
    refuse_shapes("{} pads do not fit {} axes.", given.size(), axes.size());
  }
  Indices amounts(2 * static_cast<size_t>(rank), 0);
  for (size_t k = 0; k < axes.size(); ++k) {
    amounts[axes[k]] = within_reach(given[k]);
    amounts[rank + axes[k]] = within_reach(given[axes.size() + k]);
  }
  return amounts;
}

Results import_pad(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const int rank = x.rank();
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Indices amounts = pad_amounts(call, rank);
  Expr fill = literal(x.dtype(), call.opset() < 11 ? call.number("value", 0) : 0);
  if (call.has_input(2) && call.input_like(2, x).count() > 0) fill = call.scalar(2);
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    const Expr size = x.shape()[axis].extent() + amounts[axis] + amounts[rank + axis];
    shape.push_back(call.dimension(size, call.opset() < 11 ? 0 : 1));
  }
  if (mode == "constant") return pad(b, x, part(amounts, 0, rank), shape, fill);

  // A negative amount crops, before the rest is repeated.
  Value kept = x;
  for (int axis = 0; axis < rank; ++axis) {
    const Dim& dim = x.shape()[axis];
    const Expr start = maximum(-amounts[axis], 0);
    const Expr size = dim.extent() - start + minimum(amounts[rank + axis], 0);
    kept = slice(b, kept, axis, start, b.dimension(size, dim.bound));
  }
  if (kept.count() == 0 && count_of(shape) != Expr(0)) {
    refuse_shapes("an empty tensor has nothing to repeat in mode '{}'.", mode);
  }
  return b.compute(shape, [&](Indices i) {
    for (int axis = 0; axis < rank; ++axis) {
      if (amounts[axis] == Expr(0) && amounts[rank + axis] == Expr(0)) continue;
      i[axis] = folded_index(mode, i[axis] - maximum(amounts[axis], 0), kept.shape()[axis]);
    }
    return kept(i);
  });
}

Results import_center_crop_pad(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const Shape sizes = call.shape(1);
  const std::vector<int> axes = normal_axes(call.integers("axes", first_axes(x.rank())), x.rank());
  if (sizes.size() != axes.size()) {
    refuse_shapes("{} sizes do not fit {} axes.", sizes.size(), axes.size());
  }
  Shape shape = x.shape();
  Indices offsets(x.rank(), 0);
  for (size_t k = 0; k < axes.size(); ++k) {
    offsets[axes[k]] = (sizes[k].extent() - shape[axes[k]].extent()) / 2;
    shape[axes[k]] = sizes[k];
  }
  return pad(b, x, offsets, shape, integer_literal(x.dtype(), 0));
}

Results import_trilu(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  expect_least_rank(x, 2, "the input");
  const bool is_upper = call.flag("upper", true);
  const Expr diagonal = call.has_input(1) ? to_index(call.scalar(1, Types::Integer)) : 0;
  return b.compute(x.shape(), [&](const Indices& i) {
    const Expr offset = i.back() - i[i.size() - 2];
    return select(is_upper ? ge(offset, diagonal) : le(offset, diagonal), x(i), 0);
  });
}

Results import_reverse_sequence(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const std::vector<int> axes =
      normal_axes({call.integer("batch_axis", 1), call.integer("time_axis", 0)}, x.rank());
  const Value lengths =
      conform(b, call.input(1, Types::Integer), {x.shape()[axes[0]]}, "sequence_lens");
  return reverse_within(b, x, axes[1], lengths, axes[0]);
}

}  // namespace

Operators slicing_operators() {
  return {
      {"CenterCropPad", 18, import_center_crop_pad, "`shape` is bounded."},
      {"Concat", 4, import_concat},
      {"Pad", 2, import_pad, "`pads` is bounded; `axes` is constant."},
      {"ReverseSequence", 10, import_reverse_sequence},
      {"Slice", 1, import_slice, "`axes` and `steps` are constant."},
      {"Split", 2, import_split},
      {"Trilu", 14, import_trilu},
  };
}

}  // namespace ingot
