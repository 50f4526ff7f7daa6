// Operators that read a shape, or give the same elements another one.

#include <algorithm>

#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/messages.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"
#include "graph/ir/polynomials.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

Results import_identity(Call& call, TensorBuilder& /*b*/) { return {call.item(0)}; }

Results import_shape(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const auto position = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = call.integer(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const int64_t end = position("end", x.rank());
  Indices sizes;
  for (int64_t axis = position("start", 0); axis < end; ++axis) {
    sizes.push_back(x.shape()[axis].extent());
  }
  return b.list(sizes);
}

Results import_size(Call& call, TensorBuilder& b) {
  return b.scalar(count_of(call.input(0).shape()));
}

/// The size that -1 stands for beside the dimensions `given`.
Dim remaining_size(TensorBuilder& b, const Shape& whole, const Shape& given) {
  file::checked_count(bounds_of(given));
  Shape left = whole;
  Shape divisors;
  for (const Dim& dim : given) {
    const auto same = std::find(left.begin(), left.end(), dim);
    if (same == left.end() || dim == Dim(0)) {
      divisors.push_back(dim);
    } else {
      left.erase(same);
    }
  }
  const Expr divisor = count_of(divisors);
  if (divisor == Expr(0)) refuse_shapes("-1 is ambiguous beside a size of zero.");
  const Expr count = count_of(left);
  return b.dimension(exact_quotient(count, divisor).value_or(floor_div(count, divisor)),
                     product(bounds_of(left)));
}

Results import_reshape(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const bool keeps_zeros = call.flag("allowzero");
  const Indices sizes = call.index_list(1);
  Shape shape;
  std::optional<size_t> open;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == Expr(-1) && !open) {
      open = axis;
    } else if (sizes[axis] == Expr(0) && !keeps_zeros) {
      shape.push_back(x.shape()[normal_axis(static_cast<int64_t>(axis), x.rank())]);
    } else {
      shape.push_back(call.dimension(sizes[axis], 1));
    }
  }
  if (open) shape = inserted(shape, *open, remaining_size(b, x.shape(), shape));
  return reshape(b, x, shape);
}

Results import_flatten(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const int64_t given = call.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : normal_axis(given, x.rank());
  return reshape(b, x, {merged(b, part(x.shape(), 0, axis)), merged(b, part(x.shape(), axis))});
}

Results import_squeeze(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const std::vector<int> axes =
      distinct_axes(call.attribute_or_input("axes", 1, 13).value_or(Extents()), x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim& dim = x.shape()[axis];
    if (axes.empty() && eq(dim.extent(), 1).op() != Op::Const) {
      refuse(
          "without axes, the result's rank would depend on a size that is not constant. Name the "
          "axes to squeeze.");
    }
    const bool goes =
        axes.empty() ? dim.bound == 1 : std::count(axes.begin(), axes.end(), axis) > 0;
    if (goes && dim.is_static() && dim.bound != 1) {
      refuse_shapes("axis {} of {} cannot be squeezed.", axis, to_string(x.shape()));
    }
    if (!goes) shape.push_back(dim);
  }
  return reshape(b, x, shape);
}

Results import_unsqueeze(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const Extents given = call.opset() < 13 ? call.integers("axes") : call.constant_integers(1);
  file::checked_count(Extents(x.rank() + given.size(), 1));
  std::vector<int> axes = normal_axes(given, x.rank() + static_cast<int>(given.size()));
  std::sort(axes.begin(), axes.end());
  Shape shape = x.shape();
  for (const int axis : axes) shape = inserted(shape, axis, 1);
  return reshape(b, x, shape);
}

Results import_transpose(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  Extents reversed;
  for (int axis = x.rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
  const Extents order = call.integers("perm", reversed);
  if (std::ssize(order) != x.rank()) {
    refuse_shapes("the order {} does not fit {}.", bracketed(order), to_string(x.shape()));
  }
  return transpose(b, x, normal_axes(order, x.rank()));
}

Results import_expand(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  return expand(b, x, broadcast_shapes(b, {x.shape(), call.shape(1)}));
}

Results import_tile(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const Shape repeats = call.shape(1);
  expect_rank(x, static_cast<int>(repeats.size()), "the input");
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Shape factors = {repeats[axis], x.shape()[axis]};
    file::checked_count(bounds_of(factors));
    shape.push_back(merged(b, factors));
  }
  return b.compute(shape, [&](Indices i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (repeats[axis] != Dim(1)) i[axis] = floor_mod(i[axis], x.shape()[axis].extent());
    }
    return x(i);
  });
}

int64_t block_size(Call& call) {
  expect_rank(call.input(0), 4, "the input");
  const int64_t size = call.integer("blocksize");
  if (size < 1 || size > 4096) refuse("the blocksize {} is outside 1 to 4096.", size);
  return size;
}

Results import_depth_to_space(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const int64_t block = block_size(call);
  const bool is_depth_first = call.choice("mode", {"DCR", "CRD"}) == "DCR";
  const Shape& from = x.shape();
  const int64_t channels = static_size(from[1]) / (block * block);
  if (channels * block * block != from[1].bound) {
    refuse_shapes("{} channels do not fill blocks of {}x{}.", from[1].bound, block, block);
  }
  const Shape shape = {from[0], channels, merged(b, {from[2], block}), merged(b, {from[3], block})};
  return b.compute(shape, [&](const Indices& i) {
    const Expr cell = floor_mod(i[2], block) * block + floor_mod(i[3], block);
    const Expr channel = is_depth_first ? cell * channels + i[1] : i[1] * (block * block) + cell;
    return x({i[0], channel, floor_div(i[2], block), floor_div(i[3], block)});
  });
}

Results import_space_to_depth(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const int64_t block = block_size(call);
  const bool is_depth_first = call.choice("mode", {"DCR", "CRD"}) == "DCR";
  const Shape& from = x.shape();
  const int64_t channels = static_size(from[1]);
  Shape shape = {from[0], channels * block * block};
  for (const Dim& side : part(from, 2)) {
    b.require(eq(floor_mod(side.extent(), block), 0), "{} does not divide into blocks of {}x{}.",
              to_string(from), block, block);
    shape.emplace_back(side.bound / block, floor_div(side.extent(), block));
  }
  return b.compute(shape, [&](const Indices& i) {
    Indices source = unflatten(
        i[1], is_depth_first ? Extents{block, block, channels} : Extents{channels, block, block});
    if (!is_depth_first) source = {source[1], source[2], source[0]};
    return x({i[0], source[2], i[2] * block + source[0], i[3] * block + source[1]});
  });
}

}  // namespace

Operators shape_operators() {
  return {
      {"DepthToSpace", 1, import_depth_to_space},
      {"Expand", 8, import_expand, "`shape` is bounded."},
      {"Flatten", 1, import_flatten},
      {"Identity", 1, import_identity},
      {"Reshape", 5, import_reshape, "`shape` is bounded."},
      {"Shape", 1, import_shape},
      {"Size", 1, import_size},
      {"SpaceToDepth", 1, import_space_to_depth},
      {"Squeeze", 1, import_squeeze,
       "`axes` is constant, and needed if a size may or may not be 1."},
      {"Tile", 6, import_tile, "`repeats` is bounded."},
      {"Transpose", 1, import_transpose},
      {"Unsqueeze", 1, import_unsqueeze, "`axes` is constant."},
  };
}

}  // namespace ingot
