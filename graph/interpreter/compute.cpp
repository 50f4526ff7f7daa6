// The primitives that are written as expressions: Compute and Scatter.

#include <algorithm>
#include <numeric>

#include "graph/analysis/iteration_space.h"
#include "graph/interpreter/contraction.h"
#include "graph/interpreter/evaluator.h"
#include "graph/interpreter/primitives.h"
#include "graph/interpreter/strided.h"
#include "graph/ir/linear_form.h"
#include "graph/ir/traverse.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

/// Points per run: enough to spread the cost of a step, and few enough to stay in cache.
constexpr int64_t kWidth = 256;

/// Walks over the points of some axes in row-major order, a run at a time.
class Points {
 public:
  explicit Points(const std::vector<Axis>& axes) : next_(axes.size(), 0) {
    for (const Axis& axis : axes) {
      variables_.push_back(axis.variable);
      extents_.push_back(axis.bound());
    }
    left_ = product(extents_);
    width_ = std::clamp<int64_t>(left_, 1, kWidth);
  }

  const std::vector<Expr>& variables() const { return variables_; }
  size_t width() const { return width_; }

  /// Makes advance() fill `column` with the position of `access` at each point.
  void track(StridedAccess access, Column column) {
    tracks_.push_back({std::move(access), column});
  }

  /// The same with the value of one axis.
  void track_axis(size_t axis, Column column) {
    StridedAccess access{0, Extents(extents_.size(), 0)};
    access.strides[axis] = 1;
    track(std::move(access), column);
  }

  /// Fills the tracked columns for the next points, and returns how many there are.
  size_t advance() {
    const int64_t count = std::min(left_, width_);
    for (int64_t done = 0; done < count;) {
      const int64_t run =
          next_.empty() ? 1 : std::min(count - done, extents_.back() - next_.back());
      for (const auto& [access, column] : tracks_) {
        const int64_t first =
            std::inner_product(next_.begin(), next_.end(), access.strides.begin(), access.offset);
        const int64_t step = next_.empty() ? 0 : access.strides.back();
        for (int64_t i = 0; i < run; ++i) column[done + i] = first + i * step;
      }
      done += run;
      for (size_t axis = next_.size(); axis-- > 0;) {
        next_[axis] += axis + 1 == next_.size() ? run : 1;
        if (next_[axis] < extents_[axis]) break;
        next_[axis] = 0;
      }
    }
    left_ -= count;
    return count;
  }

 private:
  std::vector<Expr> variables_;
  std::vector<std::pair<StridedAccess, Column>> tracks_;
  Extents extents_;
  Extents next_;
  int64_t left_ = 0;
  int64_t width_ = 1;
};

Tensor evaluate_each_element(const std::vector<Axis>& axes, const Expr& body, const Value& output,
                             const ValueStore& store) {
  Points points(axes);
  // A strided load needs no index arithmetic and no check, so it is read here, as a variable.
  std::vector<Expr> variables = points.variables();
  std::vector<std::pair<const Tensor*, StridedAccess>> reads;
  Substitution read_variables;
  for (const Expr& load : find_all(body, Op::Load)) {
    if (const std::optional<StridedAccess> access = strided_access(load, axes)) {
      read_variables.emplace(load, variables.emplace_back(variable("element", load.dtype())));
      reads.emplace_back(&store[load.source()], *access);
    }
  }
  const Expr rest = substitute(body, read_variables);
  Evaluator evaluator(store, variables, {rest}, points.width());
  const auto column_of_read = [&](size_t read) { return evaluator.variable(axes.size() + read); };
  for (size_t d = 0; d < axes.size(); ++d) {
    if (depends_on(rest, axes[d].variable)) points.track_axis(d, evaluator.variable(d));
  }
  for (size_t i = 0; i < reads.size(); ++i) points.track(reads[i].second, column_of_read(i));
  std::vector<int64_t> destinations(points.width());
  points.track({0, row_major_strides(output.extents())}, destinations);

  Tensor result(output.dtype(), output.extents());
  while (const size_t count = points.advance()) {
    for (size_t i = 0; i < reads.size(); ++i) {
      gather(*reads[i].first, column_of_read(i), column_of_read(i).first(count));
    }
    evaluator.run(count);
    scatter(evaluator.result(0), destinations, result);
  }
  return result;
}

/// Copies a view whose last axis has a constant stride, so that only the start of each row is
/// worked out.
std::optional<Tensor> evaluate_view(const Compute& compute, const Value& output,
                                    const ValueStore& store) {
  if (compute.body.op() != Op::Load || !is_in_range(compute.body)) return std::nullopt;
  const Tensor& source = store[compute.body.source()];
  IterationSpace space{compute.axes,
                       {flatten(compute.body.operands(), row_major_strides(source.extents()))}};
  constexpr int64_t kFewestToCoalesce = 4096;
  if (output.count() >= kFewestToCoalesce) space = coalesce_axes(std::move(space));
  if (space.axes.empty()) return std::nullopt;
  const Axis along = space.axes.back();
  const std::optional<int64_t> stride = stride_along(space.expressions[0], along.variable);
  if (!stride) return std::nullopt;

  space.axes.pop_back();
  Points rows(space.axes);
  Evaluator starts(store, rows.variables(),
                   {substitute(space.expressions[0], {{along.variable, 0}})}, rows.width());
  for (size_t d = 0; d < space.axes.size(); ++d) rows.track_axis(d, starts.variable(d));
  Tensor result(output.dtype(), output.extents());
  int64_t done = 0;
  for (size_t count = rows.advance(); count > 0; count = rows.advance()) {
    starts.run(count);
    copy_rows(source, starts.result(0), along.bound(), *stride, result, done);
    done += static_cast<int64_t>(count) * along.bound();
  }
  return result;
}

std::optional<Tensor> evaluate_contraction(const Compute& compute, const Value& output,
                                           const ValueStore& store) {
  const std::vector<Expr> reductions = find_all(compute.body, Op::Reduce);
  if (reductions.size() != 1) return std::nullopt;
  std::optional<Tensor> sums = contract(store, compute.axes, reductions[0]);
  if (!sums || reductions[0] == compute.body) return sums;
  const Expr sum = Value("sums", *sums)(indices_of(compute.axes));
  const Expr epilogue = substitute(compute.body, Substitution{{reductions[0], sum}});
  return evaluate_each_element(compute.axes, epilogue, output, store);
}

/// Copies the first `variables` variables of one point between evaluators.
void copy_point(size_t variables, const Evaluator& from, size_t source, const Evaluator& to,
                size_t destination) {
  for (size_t i = 0; i < variables; ++i) to.variable(i)[destination] = from.variable(i)[source];
}

int64_t scattered_position(const Evaluator& indices, size_t point, const Value& output) {
  int64_t position = 0;
  for (size_t dim = 0; dim < output.extents().size(); ++dim) {
    const int64_t index = indices.result(dim)[point];
    const int64_t extent = output.extents()[dim];
    if (index < 0 || index >= extent) {
      bug("'{}' is written at index {} of dimension {}", output.name(), index, dim);
    }
    position = position * extent + index;
  }
  return position;
}

}  // namespace

Tensor evaluate(const Compute& compute, const Value& output, const ValueStore& store) {
  INGOT_CHECK(compute.body.dtype() == output.dtype() && std::ssize(compute.axes) == output.rank());
  if (output.count() == 0) return {output.dtype(), output.extents()};
  if (std::optional<Tensor> view = evaluate_view(compute, output, store)) return *view;
  if (std::optional<Tensor> sums = evaluate_contraction(compute, output, store)) return *sums;
  return evaluate_each_element(compute.axes, compute.body, output, store);
}

Tensor evaluate(const Scatter& update, const Value& output, const ValueStore& store) {
  Tensor result(output.dtype(), output.extents());
  const std::span<std::byte> base = store[update.base].bytes();
  INGOT_CHECK(base.size() == result.bytes().size());
  std::copy(base.begin(), base.end(), result.bytes().begin());

  Points points(update.axes);
  const size_t rank = update.axes.size();
  std::vector<Expr> with_current = points.variables();
  with_current.push_back(update.current.has_value() ? update.current
                                                    : variable("current", output.dtype()));
  Evaluator condition(store, points.variables(), {update.condition}, points.width());
  Evaluator indices(store, points.variables(), update.indices, points.width());
  // One point at a time, since each may read what the one before it wrote.
  Evaluator element(store, with_current, {update.update}, 1);
  for (size_t d = 0; d < rank; ++d) points.track_axis(d, condition.variable(d));
  while (const size_t count = points.advance()) {
    condition.run(count);
    size_t chosen = 0;
    for (size_t point = 0; point < count; ++point) {
      if (condition.result(0)[point] != 0) copy_point(rank, condition, point, indices, chosen++);
    }
    indices.run(chosen);
    for (size_t point = 0; point < chosen; ++point) {
      const int64_t position = scattered_position(indices, point, output);
      copy_point(rank, indices, point, element, 0);
      element.variable(rank)[0] = result.get(position).bits();
      element.run(1);
      result.set(position, scalar_of_bits(output.dtype(), element.result(0)[0]));
    }
  }
  return result;
}

}  // namespace ingot
