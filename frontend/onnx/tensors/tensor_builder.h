#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "frontend/common/inputs.h"
#include "frontend/onnx/tensors/half_stand_ins.h"
#include "frontend/onnx/tensors/size_arithmetic.h"
#include "graph/builder/builder.h"
#include "graph/ir/traverse.h"
#include "support/error.h"

namespace ingot {

/// An operation does not apply to tensors of these shapes, so any run that reached it would fail.
class ShapeError : public UserError {
 public:
  using UserError::UserError;
};

template <typename... Args>
[[noreturn]] void refuse_shapes(fmt::format_string<Args...> format, Args&&... args) {
  throw ShapeError(fmt::format(format, std::forward<Args>(args)...) +
                   " Check the shapes given to the model's inputs.");
}

using Element = std::function<Expr(const Indices&)>;

/// A GraphBuilder that keeps to the limits, and follows each element of small integer tensors as
/// an expression. That is how a size that depends on data gets through Shape, Gather, Concat and
/// arithmetic into Reshape with its symbol and its bound.
///
/// Unless the options say otherwise, a result of a half type is a stand-in for a float32 value
/// (half_stand_ins.h). Pass it through stored() before it goes to graph().
class TensorBuilder {
 public:
  explicit TensorBuilder(const ImportOptions& options) : options_(options) {}

  GraphBuilder& graph() { return graph_; }

  Value constant(Tensor data);
  Value compute(const Shape& shape, const Element& element);
  Value scalar(const Expr& value);
  Value filled(const Shape& shape, const Expr& value);
  /// A vector of a few int64 expressions.
  Value list(const Indices& values);
  /// Of pieces whose other dimensions are the same.
  Value concat(const std::vector<Value>& pieces, int axis);
  Value declare(DType type, const Shape& shape);
  /// Adds a node that has one output.
  Value add(Primitive primitive, DType type, const Shape& shape);
  /// To be called before a table of this shape is worked out. Refuses it past the limits.
  void reserve_table(const Extents& extents);

  /// The type in which the graph holds an intermediate value of `type`.
  DType working_type(DType type) const;
  /// `expr` in its working type, for a node that is not made by compute().
  Expr in_working_type(const Expr& expr) const;
  /// `x` as a value of the graph that has the type of `x`.
  Value stored(const Value& x);
  /// `x` cast to `type`. Unlike a cast within compute(), it rounds to a half type in any case.
  Value rounded(const Value& x, DType type);

  /// The elements of a small static tensor, in row-major order.
  std::vector<Expr> elements(const Value& value) const;
  /// Whether elements() says more of `value` than where to load each one.
  bool is_followed(const Value& value) const { return elements_.contains(value); }

  /// See GraphBuilder::dimension().
  Dim dimension(const Expr& size, int64_t bound);
  /// None if neither the model nor --max-size bounds `size`.
  std::optional<Dim> dimension(const Expr& size);
  /// A dimension whose symbol is an output of a node.
  static Dim adopt(int64_t bound, const Value& count);
  /// What --max-size gives for the current operator's result, if anything.
  std::optional<int64_t> max_size() const;
  bool has_states() const { return options_.has_states; }

  /// Refuses the model if `condition` is known to be false, and otherwise checks it in each run.
  template <typename... Args>
  void require(const Expr& condition, fmt::format_string<Args...> format, Args&&... args) {
    if (condition == boolean(true)) return;
    const std::string message = fmt::format(format, std::forward<Args>(args)...);
    if (condition == boolean(false)) refuse_shapes("{}", message);
    graph_.require(condition, message);
  }

  /// See GraphBuilder::block(). `iteration` is given for the body of a loop.
  Block block(std::vector<Value> parameters, const std::function<std::vector<Value>()>& build,
              const Expr& iteration = {});
  /// The iteration numbers of the enclosing loops.
  const Indices& iterations() const { return iterations_; }

  /// `make(source)`, made only once where it is in scope. Equal masks thus give one size symbol.
  Value positions_once(const Value& source, const std::function<Value()>& make);

  /// How many more nodes may be interpreted to find the lengths of loops.
  int64_t& counting_budget() { return counting_budget_; }

 private:
  Value compute_as_written(const Shape& shape, const Element& element);
  Value cast_as_written(const Value& x, DType type);
  Value widened_if_literal(const Value& value);
  Expr resolve(const Expr& expr) const;
  Dim limited(const Expr& size, int64_t bound);
  Value follow(const Value& value, std::vector<Expr> elements);

  ImportOptions options_;
  GraphBuilder graph_;
  HalfStandIns stand_ins_;
  std::unordered_map<Value, std::vector<Expr>> elements_;
  /// For each size that --max-size has bounded, its symbol.
  Substitution limited_;
  std::unordered_map<Value, Value> positions_;
  Indices iterations_;
  int64_t table_elements_ = 0;
  int64_t counting_budget_ = int64_t{1} << 20;
};

/// `value` in the type of `model`.
inline Expr like(const Expr& model, double value) { return literal(model.dtype(), value); }
/// A half type as float32; anything else as it is.
inline Expr widen(const Expr& value) { return cast(accumulator_type(value.dtype()), value); }
/// `value`, made to depend on a check that is true in every run that goes on.
Expr unless_failed(const Expr& has_passed, const Expr& value);
/// `value`, in a run that fails unless `condition` holds.
Expr provided(const Expr& condition, const Expr& value);
/// An index from data into `dim`, which counts from the end if negative. Checked at run time.
Expr wrapped_index(const Expr& index, const Dim& dim);
/// An index from data that is known to lie within `dim`.
Expr trusted_index(const Expr& index, const Dim& dim);
/// `choices[which]`.
Expr pick(const Expr& which, const std::vector<Expr>& choices);

/// `axis`, which counts from the end if negative, within [0, rank).
int normal_axis(int64_t axis, int rank);
/// Refuses an axis that is listed twice.
std::vector<int> normal_axes(const std::vector<int64_t>& axes, int rank);
/// For a set of axes, in which it means nothing to list one twice. They keep their order.
std::vector<int> distinct_axes(const std::vector<int64_t>& axes, int rank);
/// The axes from `first` to before `end`.
std::vector<int> axis_range(int first, int end);
/// The size of a dimension that must be a constant.
int64_t static_size(const Dim& dim);
/// The true number of elements.
Expr count_of(const Shape& shape);

// Edits of shapes and index lists.
template <typename T>
std::vector<T> part(const std::vector<T>& list, size_t first, size_t end = SIZE_MAX) {
  return {list.begin() + first, end == SIZE_MAX ? list.end() : list.begin() + end};
}
template <typename T>
std::vector<T> chain(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}
template <typename T>
std::vector<T> replaced(std::vector<T> list, size_t position, const std::type_identity_t<T>& item) {
  list[position] = item;
  return list;
}
template <typename T>
std::vector<T> inserted(std::vector<T> list, size_t position, const std::type_identity_t<T>& item) {
  list.insert(list.begin() + position, item);
  return list;
}
template <typename T>
std::vector<T> removed(std::vector<T> list, size_t position) {
  list.erase(list.begin() + position);
  return list;
}

}  // namespace ingot
