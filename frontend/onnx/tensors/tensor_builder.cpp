#include "frontend/onnx/tensors/tensor_builder.h"

#include <algorithm>
#include <numeric>

#include "frontend/common/limits.h"
#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/messages.h"
#include "graph/ir/traverse.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

// Enough for the pads of a tensor of the largest rank.
constexpr int64_t kMaxFollowedElements = 24;
// Keeps a long chain of integer arithmetic from growing into one deep expression.
constexpr int kMaxFollowedOperations = 64;
// A looser bound says only how wide some integer type is.
constexpr int64_t kLargestUsefulBound = int64_t{1} << 28;

bool is_small(const Value& value) {
  return !value.is_constant() && value.is_static() && value.count() <= kMaxFollowedElements;
}

bool is_simple(const Expr& expr) {
  int operations = 0;
  for_each_subexpression(expr, [&](const Expr& inner) {
    operations += inner.op() == Op::Reduce ? kMaxFollowedOperations : 1;
  });
  return operations < kMaxFollowedOperations;
}

Indices indices_at(int64_t position, const Extents& extents) {
  return unflatten(Expr(position), extents);
}

void check_terms(const Expr& body, int64_t elements) {
  for (const Expr& reduction : find_all(body, Op::Reduce)) {
    int64_t terms = elements;
    for (const Axis& axis : reduction_axes(reduction)) {
      if (terms > kMaxTerms / std::max<int64_t>(axis.bound(), 1)) {
        refuse("its sums are past the limit of {} terms. Use smaller inputs.", kMaxTerms);
      }
      terms *= axis.bound();
    }
  }
}

}  // namespace

Value TensorBuilder::constant(Tensor data) {
  return widened_if_literal(graph_.constant(std::move(data)));
}

Value TensorBuilder::compute(const Shape& shape, const Element& element) {
  if (options_.keeps_half_intermediates) return compute_as_written(shape, element);
  // The first call gives the general element. Later ones, for single elements, must follow it.
  std::optional<DType> type;
  bool widens = false;
  const Value value = compute_as_written(shape, [&](const Indices& i) {
    const Expr written = element(i);
    if (!type) widens = stand_ins_.needs_widening(written);
    type = written.dtype();
    return widens ? stand_ins_.widened(written) : written;
  });
  const DType declared = type.value_or(value.dtype());
  return declared != value.dtype() ? stand_ins_.add(declared, value) : widened_if_literal(value);
}

// A constant of one element is read as a literal, and arithmetic on half literals would be rounded
// before compute() saw it.
Value TensorBuilder::widened_if_literal(const Value& value) {
  if (working_type(value.dtype()) == value.dtype() || !value.is_constant() || value.count() != 1) {
    return value;
  }
  return stand_ins_.add(value.dtype(), cast_as_written(value, DType::Float32));
}

Value TensorBuilder::cast_as_written(const Value& x, DType type) {
  const Value& source = stand_ins_.resolve(x);
  if (source.dtype() == type) return source;
  return compute_as_written(x.shape(), [&](const Indices& i) { return cast(type, source(i)); });
}

DType TensorBuilder::working_type(DType type) const {
  return options_.keeps_half_intermediates ? type : accumulator_type(type);
}

Expr TensorBuilder::in_working_type(const Expr& expr) const {
  return options_.keeps_half_intermediates ? expr : stand_ins_.widened(expr);
}

Value TensorBuilder::stored(const Value& x) { return cast_as_written(x, x.dtype()); }

Value TensorBuilder::rounded(const Value& x, DType type) {
  return widened_if_literal(cast_as_written(x, type));
}

Value TensorBuilder::compute_as_written(const Shape& shape, const Element& element) {
  const int64_t count = file::checked_count(bounds_of(shape));
  Expr body;
  Value value = graph_.compute(shape, [&](const Indices& i) {
    body = element(i);
    check_terms(body, count);
    return body;
  });
  const bool is_copy = body.op() == Op::Load && body.source() == value;
  if (!is_small(value) || is_copy) return value;
  const std::vector<Expr> loads = find_all(body, Op::Load);
  const auto reads_followed = [&](const Expr& load) { return is_followed(load.source()); };
  if (is_float(value.dtype()) && std::none_of(loads.begin(), loads.end(), reads_followed)) {
    return value;
  }
  std::vector<Expr> elements;
  for (int64_t position = 0; position < value.count(); ++position) {
    elements.push_back(resolve(element(indices_at(position, value.extents()))));
    if (!is_simple(elements.back())) return value;
  }
  return follow(value, std::move(elements));
}

Expr TensorBuilder::resolve(const Expr& expr) const {
  return rewrite(expr, [&](const Expr& inner) {
    if (inner.op() == Op::Cast && inner.dtype() == DType::Int64) return to_index(inner.operand(0));
    if (inner.op() != Op::Load || !is_followed(inner.source())) return with_floor_division(inner);
    const Extents& extents = inner.source().extents();
    const int64_t position =
        flatten(inner.operands(), row_major_strides(extents)).as_integer().value_or(-1);
    return position >= 0 && position < product(extents) ? elements_.at(inner.source())[position]
                                                        : inner;
  });
}

Value TensorBuilder::follow(const Value& value, std::vector<Expr> elements) {
  const auto is_literal = [](const Expr& element) { return element.op() == Op::Const; };
  if (!std::all_of(elements.begin(), elements.end(), is_literal)) {
    elements_.emplace(value, std::move(elements));
    return value;
  }
  const Tensor data(value.dtype(), value.extents());
  for (int64_t i = 0; i < data.count(); ++i) data.set(i, elements[i].constant());
  return graph_.constant(data);
}

Value TensorBuilder::scalar(const Expr& value) { return filled({}, value); }

Value TensorBuilder::filled(const Shape& shape, const Expr& value) {
  return compute(shape, [&](const Indices&) { return value; });
}

Value TensorBuilder::list(const Indices& values) {
  return compute({std::ssize(values)},
                 [&](const Indices& i) { return values.empty() ? Expr(0) : pick(i[0], values); });
}

Value TensorBuilder::concat(const std::vector<Value>& pieces, int axis) {
  if (std::ranges::any_of(pieces, [&](const Value& x) { return stand_ins_.contains(x); })) {
    std::vector<Value> wide;
    wide.reserve(pieces.size());
    for (const Value& piece : pieces) wide.push_back(cast_as_written(piece, DType::Float32));
    return stand_ins_.add(pieces.front().dtype(), concat(wide, axis));
  }
  Value value = graph_.concat(pieces, axis);
  file::checked_count(value.extents());
  const auto followed = [&](const Value& piece) { return is_followed(piece); };
  if (!is_small(value) || is_followed(value) ||
      (is_float(value.dtype()) && std::none_of(pieces.begin(), pieces.end(), followed))) {
    return value;
  }
  const int64_t rows = product(std::span(value.extents()).first(axis));
  std::vector<Expr> all_elements;
  for (int64_t row = 0; row < rows; ++row) {
    for (const Value& piece : pieces) {
      const int64_t length = piece.count() / rows;
      all_elements =
          chain(std::move(all_elements), part(elements(piece), row * length, (row + 1) * length));
    }
  }
  return follow(value, std::move(all_elements));
}

Value TensorBuilder::declare(DType type, const Shape& shape) {
  file::checked_count(bounds_of(shape));
  return graph_.declare(type, shape);
}

Value TensorBuilder::add(Primitive primitive, DType type, const Shape& shape) {
  return graph_.add(std::move(primitive), {declare(type, shape)}).front();
}

void TensorBuilder::reserve_table(const Extents& extents) {
  const int64_t count = file::checked_count(extents);
  if (count > kMaxTableElements) {
    refuse("it needs a table of {}, past the limit of {} elements. Use smaller sizes.",
           to_string(extents), kMaxTableElements);
  }
  table_elements_ += count;
  if (table_elements_ > kMaxElementsOfAllTables) {
    refuse(
        "with its table, the model's tables are past the limit of {} elements. Use smaller sizes.",
        kMaxElementsOfAllTables);
  }
}

std::vector<Expr> TensorBuilder::elements(const Value& value) const {
  if (is_followed(value)) return elements_.at(value);
  if (stand_ins_.contains(value)) {
    std::vector<Expr> wide = elements(stand_ins_.resolve(value));
    for (Expr& element : wide) element = cast(value.dtype(), element);
    return wide;
  }
  std::vector<Expr> loads;
  loads.reserve(value.count());
  for (int64_t i = 0; i < value.count(); ++i)
    loads.push_back(value(indices_at(i, value.extents())));
  return loads;
}

Dim TensorBuilder::dimension(const Expr& size, int64_t bound) {
  const auto named = options_.max_sizes.find(graph_.value_name());
  if (named != options_.max_sizes.end() && named->second < bound && !size.is_size()) {
    return limited(size, named->second);
  }
  return graph_.dimension(substitute(size, limited_), bound);
}

std::optional<int64_t> TensorBuilder::max_size() const {
  for (const std::string& name : {graph_.value_name(), std::string()}) {
    if (options_.max_sizes.contains(name)) return options_.max_sizes.at(name);
  }
  return std::nullopt;
}

Dim TensorBuilder::limited(const Expr& size, int64_t bound) {
  const std::string name = printable(graph_.value_name());
  require(le(size, bound), "a size of '{}' is over {}. Raise it with --max-size {}=N.", name, bound,
          name);
  const Dim dim = graph_.dimension(size, bound);
  if (range_through_floats(size).low >= 0) limited_.emplace(size, dim.extent());
  return dim;
}

std::optional<Dim> TensorBuilder::dimension(const Expr& given) {
  const Expr size = substitute(given, limited_);
  if (const auto known = size.as_integer()) {
    file::checked_count({*known});
    return *known;
  }
  const Interval range = range_through_floats(size);
  if (range.high <= kLargestUsefulBound) {
    return dimension(maximum(size, std::max<int64_t>(range.low, 0)),
                     std::max<int64_t>(range.high, 0));
  }
  const std::optional<int64_t> bound = max_size();
  return bound ? std::optional(limited(size, *bound)) : std::nullopt;
}

Dim TensorBuilder::adopt(int64_t bound, const Value& count) {
  return {bound, symbol(count, {0, bound}, ceil_div(bound, 4))};
}

Block TensorBuilder::block(std::vector<Value> parameters,
                           const std::function<std::vector<Value>()>& build,
                           const Expr& iteration) {
  const auto restore = [&, positions = positions_, iterations = iterations_, limited = limited_] {
    limited_ = limited;
    positions_ = positions;
    iterations_ = iterations;
  };
  if (iteration.has_value()) iterations_.push_back(iteration);
  try {
    Block inner = graph_.block(std::move(parameters), build);
    restore();
    return inner;
  } catch (...) {
    restore();
    throw;
  }
}

Value TensorBuilder::positions_once(const Value& source, const std::function<Value()>& make) {
  if (!positions_.contains(source)) positions_.emplace(source, make());
  return positions_.at(source);
}

Expr unless_failed(const Expr& has_passed, const Expr& value) {
  // The other side only has to differ from `value`, or the check would be simplified away.
  const Expr zero = integer_literal(value.dtype(), 0);
  return select(has_passed, value, value == zero ? integer_literal(value.dtype(), 1) : zero);
}

Expr provided(const Expr& condition, const Expr& value) {
  return unless_failed(eq(checked_index(select(condition, 1, -1), 2), 1), value);
}

Expr wrapped_index(const Expr& index, const Dim& dim) {
  const Expr position = to_index(index);
  return checked_index(select(lt(position, 0), position + dim.extent(), position), dim.extent());
}

Expr trusted_index(const Expr& index, const Dim& dim) {
  return clamp(to_index(index), 0, maximum(dim.extent() - 1, 0));
}

Expr pick(const Expr& which, const std::vector<Expr>& choices) {
  Expr result = choices.back();
  for (int64_t i = std::ssize(choices) - 2; i >= 0; --i) {
    result = select(eq(which, i), choices[i], result);
  }
  return result;
}

int normal_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    refuse_shapes("there is no axis {} among {} dimensions.", axis, rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> normal_axes(const std::vector<int64_t>& axes, int rank) {
  std::vector<int> result;
  for (const int64_t axis : axes) {
    const int normal = normal_axis(axis, rank);
    if (std::count(result.begin(), result.end(), normal) > 0) {
      refuse("the axis {} is listed twice.", normal);
    }
    result.push_back(normal);
  }
  return result;
}

std::vector<int> distinct_axes(const std::vector<int64_t>& axes, int rank) {
  std::vector<int> result;
  for (const int64_t axis : axes) {
    const int normal = normal_axis(axis, rank);
    if (std::ranges::count(result, normal) == 0) result.push_back(normal);
  }
  return result;
}

std::vector<int> axis_range(int first, int end) {
  std::vector<int> axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

int64_t static_size(const Dim& dim) {
  if (!dim.is_static()) {
    refuse(
        "this operator needs a size at compile time that here has a range or depends on data. Fix "
        "that size, or cut the model before this node.");
  }
  return dim.bound;
}

Expr count_of(const Shape& shape) {
  Expr count = 1;
  for (const Dim& dim : shape) count = count * dim.extent();
  return count;
}

}  // namespace ingot
