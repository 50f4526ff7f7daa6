// Gathers and scatters: operators that take their indices from a tensor.

#include <algorithm>

#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

/// Reads indices into one dimension. Those known at compile time are checked then.
class IndexReader {
 public:
  IndexReader(TensorBuilder& b, const Value& indices, const Dim& dim)
      : indices_(indices), dim_(dim) {
    if (dim.bound == 0 && indices.count() > 0) refuse_shapes("it indexes an empty dimension.");
    if (!indices.is_constant() || !dim.is_static()) return;
    Extents positions = indices.constant().to_integers();
    const bool counts_from_end =
        std::ranges::any_of(positions, [](int64_t index) { return index < 0; });
    is_progression_ = !positions.empty();
    for (size_t k = 0; k < positions.size(); ++k) {
      if (positions[k] < -dim.bound || positions[k] >= dim.bound) {
        refuse_shapes("the index {} is outside a dimension of size {}.", positions[k], dim.bound);
      }
      if (positions[k] < 0) positions[k] += dim.bound;
      if (k == 0) first_ = positions[0];
      if (k == 1) step_ = positions[1] - first_;
      if (k > 0 && positions[k] != positions[k - 1] + step_) is_progression_ = false;
    }
    if (!is_progression_) {
      indices_ = map(b, indices, [&](const Expr& given) {
        const Expr index = cast(DType::Int64, given);
        return counts_from_end ? select(lt(index, 0), index + dim.bound, index) : index;
      });
    }
    is_checked_ = true;
  }

  Expr operator()(const Indices& at) const {
    // Evenly spaced indices make the gather a view.
    if (is_progression_) return first_ + flatten(at, row_major_strides(indices_.extents())) * step_;
    return is_checked_ ? trusted_index(indices_(at), dim_) : wrapped_index(indices_(at), dim_);
  }

 private:
  Value indices_;
  Dim dim_;
  bool is_checked_ = false;
  bool is_progression_ = false;
  int64_t first_ = 0;
  int64_t step_ = 0;
};

Results import_gather(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const Value indices = call.input(1, Types::Integer);
  const int axis = normal_axis(call.integer("axis", 0), x.rank());
  const IndexReader index(b, indices, x.shape()[axis]);
  const int end = axis + indices.rank();
  const Shape shape =
      chain(chain(part(x.shape(), 0, axis), indices.shape()), part(x.shape(), axis + 1));
  return b.compute(shape, [&](const Indices& i) {
    return x(chain(chain(part(i, 0, axis), {index(part(i, axis, end))}), part(i, end)));
  });
}

/// For GatherElements and ScatterElements: the element of the data that one index stands for.
class ElementLocator {
 public:
  ElementLocator(Call& call, TensorBuilder& b)
      : data_(call.input(0).shape()),
        space_(call.input(1, Types::Integer).shape()),
        axis_(normal_axis(call.integer("axis", 0), static_cast<int>(data_.size()))),
        index_(b, call.input(1), data_[axis_]) {
    expect_rank(call.input(1), static_cast<int>(data_.size()), "the indices");
    for (int axis = 0; axis < std::ssize(data_); ++axis) {
      const bool has_nothing_to_read = data_[axis].bound == 0 && call.input(1).count() > 0;
      if (axis != axis_ &&
          (space_[axis].extent().range().low > data_[axis].bound || has_nothing_to_read)) {
        refuse_shapes("the indices {} are larger than the data {}.", to_string(space_),
                      to_string(data_));
      }
    }
  }

  const Shape& space() const { return space_; }

  Indices operator()(const Indices& at) const {
    Indices result = replaced(at, axis_, index_(at));
    for (int axis = 0; axis < std::ssize(data_); ++axis) {
      if (axis == axis_ || space_[axis] == data_[axis]) continue;
      result[axis] = checked_index(at[axis], data_[axis].extent());
    }
    return result;
  }

 private:
  Shape data_;
  Shape space_;
  int axis_;
  IndexReader index_;
};

Results import_gather_elements(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const ElementLocator locate(call, b);
  return b.compute(locate.space(), [&](const Indices& i) { return x(locate(i)); });
}

/// For GatherND and ScatterND: each tuple of indices stands for a slice of the data.
class SliceLocator {
 public:
  SliceLocator(TensorBuilder& b, const Value& data, Value indices, int64_t batch_rank)
      : batch_rank_(batch_rank), tuple_rank_(indices.rank() - 1) {
    expect_least_rank(indices, 1, "the indices");
    const int64_t depth = static_size(indices.shape().back());
    if (batch_rank < 0 || batch_rank > tuple_rank_ || batch_rank + depth > data.rank()) {
      refuse_shapes("the indices {} do not fit the data {}.", to_string(indices.shape()),
                    to_string(data.shape()));
    }
    const Shape shape = chain(part(data.shape(), 0, batch_rank), part(indices.shape(), batch_rank));
    indices = conform(b, indices, shape, "the indices");
    for (int64_t k = 0; k < depth; ++k) {
      coordinates_.emplace_back(b, take(b, indices, tuple_rank_, k), data.shape()[batch_rank + k]);
    }
    space_ = chain(part(shape, 0, tuple_rank_), part(data.shape(), batch_rank + depth));
  }

  const Shape& space() const { return space_; }

  Indices operator()(const Indices& at) const {
    Indices result = part(at, 0, batch_rank_);
    for (const IndexReader& index : coordinates_) result.push_back(index(part(at, 0, tuple_rank_)));
    return chain(result, part(at, tuple_rank_));
  }

 private:
  int64_t batch_rank_;
  int tuple_rank_;
  std::vector<IndexReader> coordinates_;
  Shape space_;
};

Results import_gather_nd(Call& call, TensorBuilder& b) {
  const Value x = call.input(0);
  const SliceLocator locate(b, x, call.input(1, Types::Integer), call.integer("batch_dims", 0));
  return b.compute(locate.space(), [&](const Indices& i) { return x(locate(i)); });
}

std::optional<Op> scatter_combiner(std::string_view name, DType type) {
  const bool is_bool = type == DType::Bool;
  if (name == "none") return std::nullopt;
  if (name == "add") return is_bool ? Op::Or : Op::Add;
  if (name == "mul") return is_bool ? Op::And : Op::Mul;
  return name == "max" ? Op::Max : Op::Min;
}

/// The mean of each element of `x` and the updates that go to it. Integers round down.
template <typename Locator>
Value scatter_mean(TensorBuilder& b, const Value& x, const Value& updates, const Locator& locate) {
  const auto total = [&](const Value& base, const Element& term) {
    const auto write = [&](const Indices& i) { return Write{locate(i), term(i)}; };
    return scatter(b, base, locate.space(), write, Op::Add);
  };
  const DType integer = is_signed_integer(x.dtype()) ? DType::Int64 : DType::UInt64;
  const DType type = is_float(x.dtype()) ? DType::Float64 : integer;
  const Expr one = integer_literal(type, 1);
  const Value counts = total(b.filled(x.shape(), one), [&](const Indices&) { return Expr(one); });
  const Value own = convert(b, x, type);
  const Value added = convert(b, updates, type);
  if (is_float(type)) return combine(b, Op::Div, total(own, added), counts);
  // Quotients and remainders are summed apart, so that no sum overflows.
  const auto total_of = [&](Op op) {
    return total(combine(b, op, own, counts),
                 [&](const Indices& i) { return binary(op, added(i), counts(locate(i))); });
  };
  return map(b, {total_of(Op::FloorDiv), total_of(Op::FloorMod), counts},
             [](const Operands& v) { return v[0] + floor_div(v[1], v[2]); });
}

template <typename Locator>
Value scatter_updates(Call& call, TensorBuilder& b, const Locator& locate) {
  const std::string_view reduction =
      call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  const Value x = call.input(0, reduction == "mean" ? Types::Numeric : Types::Any);
  const Value updates = conform(b, call.input_like(2, x), locate.space(), "the updates");
  if (reduction == "mean") return call.narrow(scatter_mean(b, x, updates, locate));
  return scatter(
      b, x, locate.space(), [&](const Indices& i) { return Write{locate(i), updates(i)}; },
      scatter_combiner(reduction, x.dtype()));
}

Results import_scatter_elements(Call& call, TensorBuilder& b) {
  return scatter_updates(call, b, ElementLocator(call, b));
}

Results import_scatter_nd(Call& call, TensorBuilder& b) {
  return scatter_updates(call, b, SliceLocator(b, call.input(0), call.input(1, Types::Integer), 0));
}

Results import_tensor_scatter(Call& call, TensorBuilder& b) {
  const Value cache = call.input(0);
  Value update = call.input_like(1, cache);
  const int axis = normal_axis(call.integer("axis", -2), cache.rank());
  const bool is_circular = call.choice("mode", {"linear", "circular"}) == "circular";
  if (axis == 0) refuse("the axis must not be the batch's.");
  expect_rank(update, cache.rank(), "the update");
  update = conform(b, update, replaced(cache.shape(), axis, update.shape()[axis]), "the update");
  const Shape batches = {cache.shape()[0]};
  const Value starts = call.has_input(2)
                           ? conform(b, call.input(2, Types::Integer), batches, "write_indices")
                           : b.filled(batches, 0);
  const Expr length = cache.shape()[axis].extent();
  return scatter(b, cache, update.shape(), [&](const Indices& i) {
    const Expr position = to_index(starts({i[0]})) + i[axis];
    const Expr place = checked_index(is_circular ? floor_mod(position, length) : position, length);
    return Write{replaced(i, axis, place), update(i)};
  });
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Gather", 1, import_gather},
      {"GatherElements", 11, import_gather_elements},
      {"GatherND", 11, import_gather_nd},
      {"Scatter", 9, import_scatter_elements, "", 10},
      {"ScatterElements", 11, import_scatter_elements},
      {"ScatterND", 11, import_scatter_nd},
      {"TensorScatter", 24, import_tensor_scatter},
  };
}

}  // namespace ingot
