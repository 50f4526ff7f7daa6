#include "frontend/onnx/tensors/views.h"

#include <algorithm>

#include "frontend/onnx/file/tensor_data.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

bool is_static(const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(), [](const Dim& dim) { return dim.is_static(); });
}

/// Whether a tensor's `own` dimension can serve as `wanted` in some run.
bool may_agree(const Dim& own, const Dim& wanted) {
  return own == wanted || (!(own.is_static() && wanted.is_static()) && own.bound > 0);
}

/// The indices into `from` of the element at `indices` of `to`, which is as large.
Indices regroup(const Indices& indices, const Shape& to, const Shape& from) {
  return point_at(offset_at(indices, dense_strides(sizes_of(to))), sizes_of(from));
}

/// As regroup(), but apart for each run of dimensions that holds the same elements on both sides.
/// A dimension that a reshape leaves alone thus keeps its plain index.
Indices reshaped_indices(const Indices& indices, const Shape& to, const Shape& from) {
  for (size_t i = 0; i <= to.size(); ++i) {
    const Expr count = count_of(part(to, 0, i));
    for (size_t j = 0; j <= from.size(); ++j) {
      const bool is_proper = i + j > 0 && i + j < to.size() + from.size();
      if (!is_proper || count != count_of(part(from, 0, j))) continue;
      return chain(regroup(part(indices, 0, i), part(to, 0, i), part(from, 0, j)),
                   reshaped_indices(part(indices, i), part(to, i), part(from, j)));
    }
  }
  return regroup(indices, to, from);
}

bool may_be_one(const Dim& dim) { return eq(dim.extent(), 1) != boolean(false); }

std::optional<Dim> broadcast_dims(TensorBuilder& b, const Dim& first, const Dim& second) {
  if (first == second || second == Dim(1)) return first;
  if (first == Dim(1)) return second;
  if (first.is_static() && second.is_static()) return std::nullopt;
  if (first.is_static() || second.is_static()) return first.is_static() ? first : second;
  if (!may_be_one(first) || !may_be_one(second)) return may_be_one(first) ? second : first;
  if (first.size.range().low > 0 && second.size.range().low > 0) {
    return Dim::of(maximum(first.size, second.size));
  }
  return b.dimension(select(eq(first.extent(), 1), second.extent(), first.extent()),
                     std::max(first.bound, second.bound));
}

}  // namespace

void expect_rank(const Value& x, int rank, std::string_view what) {
  if (x.rank() != rank) {
    refuse_shapes("{} has the shape {}, but needs {} dimensions.", what, to_string(x.shape()),
                  rank);
  }
}

void expect_least_rank(const Value& x, int rank, std::string_view what) {
  if (x.rank() < rank) {
    refuse_shapes("{} has the shape {}, but needs at least {} dimensions.", what,
                  to_string(x.shape()), rank);
  }
}

Value conform(TensorBuilder& b, const Value& x, const Shape& shape, std::string_view what) {
  if (x.shape() == shape) return x;
  if (!std::equal(x.shape().begin(), x.shape().end(), shape.begin(), shape.end(), may_agree)) {
    refuse_shapes("{} has the shape {}, but needs {}.", what, to_string(x.shape()),
                  to_string(shape));
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    b.require(eq(x.shape()[axis].extent(), shape[axis].extent()),
              "{} has the shape {}, but needs {}.", what, to_string(x.shape()), to_string(shape));
  }
  return b.compute(shape, x);
}

Value reshape(TensorBuilder& b, const Value& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const Extents extents = bounds_of(shape);
  const int64_t count = file::checked_count(extents);
  const bool is_known = x.is_static() && is_static(shape);
  b.require(eq(count_of(x.shape()), count_of(shape)), "cannot reshape {} to {}.",
            to_string(x.shape()), to_string(shape));
  if (is_known && x.is_constant()) return b.graph().reshaped_constant(x, extents);
  if (count == 0 || x.count() == 0) return b.filled(shape, integer_literal(x.dtype(), 0));
  return b.compute(shape,
                   [&](const Indices& i) { return x(reshaped_indices(i, shape, x.shape())); });
}

Dim merged(TensorBuilder& b, const Shape& shape) {
  return b.dimension(count_of(shape), product(bounds_of(shape)));
}

Value flattened(TensorBuilder& b, const Value& x) { return reshape(b, x, {merged(b, x.shape())}); }

Value along_axis(TensorBuilder& b, const Value& vector, int axis, int rank) {
  return reshape(b, vector, replaced(Shape(rank, 1), axis, merged(b, vector.shape())));
}

Value unsqueeze(TensorBuilder& b, const Value& x, int axis) {
  return reshape(b, x, inserted(x.shape(), axis, 1));
}

Value transpose(TensorBuilder& b, const Value& x, const std::vector<int>& order) {
  Shape shape;
  for (const int axis : order) shape.push_back(x.shape()[axis]);
  return b.compute(shape, [&](const Indices& i) {
    Indices source(order.size());
    for (size_t axis = 0; axis < order.size(); ++axis) source[order[axis]] = i[axis];
    return x(source);
  });
}

Value move_axis(TensorBuilder& b, const Value& x, int from, int to) {
  return transpose(b, x, inserted(removed(axis_range(0, x.rank()), from), to, from));
}

Value slice(TensorBuilder& b, const Value& x, int axis, const Expr& start, const Dim& size) {
  return b.compute(replaced(x.shape(), axis, size),
                   [&](const Indices& i) { return x(replaced(i, axis, i[axis] + start)); });
}

Value take(TensorBuilder& b, const Value& x, int axis, const Expr& index) {
  const Shape shape = removed(x.shape(), axis);
  // Only the body of a loop that never runs takes from an empty axis.
  if (x.extents()[axis] == 0) return b.filled(shape, integer_literal(x.dtype(), 0));
  return b.compute(shape, [&](const Indices& i) { return x(inserted(i, axis, index)); });
}

Value reverse(TensorBuilder& b, const Value& x, int axis) {
  return b.compute(x.shape(), [&](const Indices& i) {
    return x(replaced(i, axis, x.shape()[axis].extent() - 1 - i[axis]));
  });
}

Value reverse_within(TensorBuilder& b, const Value& x, int axis, const Value& lengths,
                     int batch_axis) {
  return b.compute(x.shape(), [&](const Indices& i) {
    const Expr length =
        checked_index(to_index(lengths({i[batch_axis]})), x.shape()[axis].extent() + 1);
    const Expr source = select(lt(i[axis], length), length - 1 - i[axis], i[axis]);
    return x(replaced(i, axis, trusted_index(source, x.shape()[axis])));
  });
}

std::vector<Value> split(TensorBuilder& b, const Value& x, int axis, const Indices& sizes) {
  const Dim& whole = x.shape()[axis];
  Expr total = 0;
  Expr is_valid = boolean(true);
  for (const Expr& size : sizes) {
    is_valid = is_valid & ge(size, 0) & le(size, whole.bound);
    total = total + size;
  }
  b.require(is_valid & eq(total, whole.extent()), "axis {} of {} does not split into these sizes.",
            axis, to_string(x.shape()));
  std::vector<Value> pieces;
  Expr start = 0;
  for (const Expr& size : sizes) {
    const Dim dim = b.dimension(size, whole.bound);
    pieces.push_back(slice(b, x, axis, start, dim));
    start = start + dim.extent();
  }
  return pieces;
}

Value pad(TensorBuilder& b, const Value& x, const Indices& offsets, const Shape& shape,
          const Expr& fill) {
  if (x.count() == 0) return b.filled(shape, fill);
  return b.compute(shape, [&](Indices i) {
    Expr inside = boolean(true);
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (offsets[axis] == Expr(0) && shape[axis] == x.shape()[axis]) continue;
      i[axis] = i[axis] - offsets[axis];
      inside = inside & le(0, i[axis]) & lt(i[axis], x.shape()[axis].extent());
    }
    return guard(inside, x(i), fill);
  });
}

Value concat(TensorBuilder& b, std::vector<Value> pieces, int axis) {
  // Exporters join empty tensors of any shape, such as an empty cache, to real ones.
  const auto is_void = [&](const Value& piece) {
    return piece.count() == 0 && (piece.rank() <= axis || piece.extents()[axis] == 0);
  };
  if (std::all_of(pieces.begin(), pieces.end(), is_void)) return pieces.front();
  std::erase_if(pieces, is_void);

  Shape shape = pieces.front().shape();
  expect_least_rank(pieces.front(), axis + 1, "a piece");
  for (const Value& piece : pieces) {
    expect_rank(piece, static_cast<int>(shape.size()), "a piece");
    if (piece.dtype() != pieces.front().dtype()) refuse("the pieces differ in type.");
    for (size_t d = 0; d < shape.size(); ++d) {
      if (!shape[d].is_static() && piece.shape()[d].is_static()) shape[d] = piece.shape()[d];
    }
  }
  for (Value& piece : pieces) {
    piece = conform(b, piece, replaced(shape, axis, piece.shape()[axis]), "a piece");
  }
  return b.concat(pieces, axis);
}

Value stack(TensorBuilder& b, std::vector<Value> pieces, int axis) {
  for (Value& piece : pieces) {
    expect_least_rank(piece, axis, "a piece");
    piece = unsqueeze(b, piece, axis);
  }
  return concat(b, std::move(pieces), axis);
}

Shape broadcast_shapes(TensorBuilder& b, const std::vector<Shape>& shapes) {
  Shape result;
  for (const Shape& shape : shapes) {
    const Shape before = result;
    if (shape.size() > result.size())
      result.insert(result.begin(), shape.size() - result.size(), 1);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Dim& dim = result[result.size() - shape.size() + axis];
      const std::optional<Dim> both = broadcast_dims(b, dim, shape[axis]);
      if (!both) {
        refuse_shapes("the shapes {} and {} do not broadcast.", to_string(before),
                      to_string(shape));
      }
      dim = *both;
    }
  }
  return result;
}

Indices broadcast_indices(TensorBuilder& b, const Shape& from, const Shape& to,
                          const Indices& indices) {
  const auto fits = [](const Dim& own, const Dim& dim) {
    return own == Dim(1) || may_agree(own, dim);
  };
  if (from.size() > to.size() || !std::equal(from.rbegin(), from.rend(), to.rbegin(), fits)) {
    refuse_shapes("the shape {} does not broadcast to {}.", to_string(from), to_string(to));
  }
  const size_t skipped = to.size() - from.size();
  Indices result = part(indices, skipped, to.size());
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const Dim& own = from[axis];
    if (own == to[skipped + axis]) continue;
    const Expr size = own.extent();
    b.require(eq(size, 1) | eq(size, to[skipped + axis].extent()),
              "the shape {} does not broadcast to {}.", to_string(from), to_string(to));
    if (may_be_one(own)) result[axis] = result[axis] * clamp(size - 1, 0, 1);
  }
  return result;
}

Value expand(TensorBuilder& b, const Value& x, const Shape& shape) {
  return b.compute(shape,
                   [&](const Indices& i) { return x(broadcast_indices(b, x.shape(), shape, i)); });
}

}  // namespace ingot
