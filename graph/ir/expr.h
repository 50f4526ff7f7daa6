#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/ir/value.h"

namespace ingot {

class Expr;
using Indices = std::vector<Expr>;

/// The values that an int64 expression can take, both ends included.
struct Interval {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();

  /// Whether both ends are so far from the type's limits that index arithmetic cannot wrap.
  bool is_bounded() const { return low > -(int64_t{1} << 60) && high < int64_t{1} << 60; }
};

/// One operation of an expression. Read it through Expr.
struct ExprNode {
  Op op = Op::Const;
  DType dtype = DType::Int64;
  int lanes = 1;
  std::vector<Expr> operands;
  Scalar constant;
  Value source;
  Op combiner = Op::Add;
  std::string name;
  std::vector<int> pattern;
  Interval range;
  uint64_t newest_variable = 0;
  uint64_t outline = 0;
  std::array<uint64_t, 2> identity = {};
  bool has_symbols = false;
  bool is_size = false;
};

/// An immutable, typed expression: an index, an element of a tensor or, in the loop IR, a vector.
/// The functions below simplify as they build, so a result may not have the operation asked for.
class Expr {
 public:
  /// No expression; false in has_value().
  Expr() = default;
  /// An int64 constant. Implicit, so that index arithmetic reads as arithmetic.
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Expr(T index) : Expr(Scalar::of_integer(DType::Int64, static_cast<int64_t>(index))) {}
  explicit Expr(Scalar constant);
  /// Takes `node` as it is, without simplifying, and derives its range and identity.
  explicit Expr(ExprNode node);

  bool has_value() const { return node_ != nullptr; }
  Op op() const { return node_->op; }
  DType dtype() const { return node_->dtype; }
  int lanes() const { return node_->lanes; }
  const std::vector<Expr>& operands() const { return node_->operands; }
  const Expr& operand(size_t position) const { return node_->operands[position]; }

  Scalar constant() const { return node_->constant; }                 // Const
  const std::string& name() const { return node_->name; }             // Var
  const Value& source() const { return node_->source; }               // Load, Size
  Op combiner() const { return node_->combiner; }                     // Reduce, Horizontal
  const std::vector<int>& pattern() const { return node_->pattern; }  // Shuffle, Lookup

  /// Holds wherever each variable is within its own range. Unbounded for types but int64.
  Interval range() const { return node_->range; }
  /// The value of an integer or bool constant.
  std::optional<int64_t> as_integer() const;
  /// The serial number of the last-made variable inside, or 0 if there is none.
  uint64_t newest_variable() const { return node_->newest_variable; }
  bool has_symbols() const { return node_->has_symbols; }
  /// Whether it is a size: int64 constants and symbols under +, *, floor_div(), floor_mod(),
  /// minimum() and maximum().
  bool is_size() const { return node_->is_size; }

  const ExprNode& node() const { return *node_; }

  /// Structural equality, by a 128-bit hash. For the comparison as an expression, see eq().
  bool operator==(const Expr& other) const {
    return node_ == other.node_ ||
           (node_ && other.node_ && node_->identity == other.node_->identity);
  }

 private:
  std::shared_ptr<const ExprNode> node_;
};

/// A new index variable within [0, extent). The simplifier relies on that range.
Expr index_variable(std::string name, int64_t extent);
/// A new variable of any type.
Expr variable(std::string name, DType type, int lanes = 1, Interval range = {});

/// A dimension: a constant, or a size that is known only at run time and has an upper bound.
struct Dim {
  // Implicit, so that a static shape reads {1, 3, 640, 640}.
  Dim(int64_t constant = 0) : bound(constant) {}
  /// `extent` lies within [0, bound] in every run that gets this far.
  Dim(int64_t bound, const Expr& extent);
  /// With the bound of its range.
  static Dim of(const Expr& extent) { return {extent.range().high, extent}; }

  bool is_static() const { return !size.has_value(); }
  Expr extent() const { return is_static() ? Expr(bound) : size; }
  bool operator==(const Dim&) const = default;

  int64_t bound;
  /// None for a constant.
  Expr size;
};

Shape static_shape(const Extents& extents);
Extents bounds_of(const Shape& shape);
/// Such as "1x<=300x6".
std::string to_string(const Shape& shape);

/// A variable with the int64 expression that ends its loop.
struct Axis {
  Axis(std::string name, const Dim& dim);
  Axis(Expr variable, Expr extent) : variable(std::move(variable)), extent(std::move(extent)) {}

  /// What expressions use in place of the variable: 0 where it has only that value.
  Expr index() const { return bound() <= 1 ? Expr(0) : variable; }
  int64_t bound() const { return extent.as_integer().value_or(variable.range().high + 1); }
  bool is_static() const { return extent.op() == Op::Const; }
  Dim dim() const { return {bound(), extent}; }

  Expr variable;
  Expr extent;
};

/// New axes, named `prefix` and a number, that span `shape`.
std::vector<Axis> make_axes(const std::string& prefix, const Shape& shape);
Indices indices_of(const std::vector<Axis>& axes);

/// `value` converted to `type`, in `lanes` lanes.
Expr literal(DType type, double value, int lanes = 1);
Expr integer_literal(DType type, int64_t value, int lanes = 1);
Expr boolean(bool value);

Expr cast(DType type, const Expr& value);
Expr bitcast(DType type, const Expr& value);
/// Operands must have one type, except that an int64 constant takes the other operand's: `x * 2`
/// works for any x. A scalar beside a vector is broadcast.
Expr unary(Op op, const Expr& a);
Expr binary(Op op, const Expr& a, const Expr& b);
Expr select(const Expr& condition, const Expr& a, const Expr& b);
Expr guard(const Expr& condition, const Expr& a, const Expr& b);
/// Every index that comes from data passes through this, or clamp(), before a Load or Scatter.
/// The dimension's bound must be at least 1.
Expr checked_index(const Expr& index, const Expr& extent);

/// `body` combined over `axes` by Add, Mul, Min, Max, And or Or, in `body`'s type and in any order.
Expr reduce(Op combiner, const std::vector<Axis>& axes, const Expr& body);
Expr reduce(Op combiner, const Shape& over, const std::function<Expr(const Indices&)>& body);
/// The axes of a Reduce.
std::vector<Axis> reduction_axes(const Expr& reduction);

Expr mul_add(const Expr& a, const Expr& b, const Expr& c);
/// A small matrix product of narrow numbers, added to wider `sums`. With a depth of G, `rows` has
/// R * G lanes, `columns` C * G and `sums` R * C. Lane r * C + c gains the sum over g of
/// rows[r * G + g] * columns[c * G + g], each first converted to the type of the sums.
Expr dot_add(const Expr& rows, const Expr& columns, const Expr& sums);
/// The depth G of a DotAdd.
int depth_of_dot(const Expr& dot);
Expr broadcast(const Expr& value, int lanes);
Expr iota(int lanes);
Expr shuffle(const Expr& a, const Expr& b, std::vector<int> pattern);
/// In each lane, the entry of `table` that the lowest bits of `index` name, in the type of `index`.
/// The table's size is a power of two.
Expr lookup(const Expr& index, std::vector<int> table);
Expr horizontal(Op combiner, const Expr& vector);
/// In the loop IR: `lanes` adjacent elements from a scalar `index`, or one per lane of a vector.
Expr load_lanes(const Value& buffer, const Expr& index, int lanes);

/// The operation of `original` on other operands.
Expr with_operands(const Expr& original, std::vector<Expr> operands);

inline Expr operator+(const Expr& a, const Expr& b) { return binary(Op::Add, a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return binary(Op::Sub, a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return binary(Op::Mul, a, b); }
/// Op::Div. Index arithmetic uses floor_div() and floor_mod(), which the simplifier understands.
inline Expr operator/(const Expr& a, const Expr& b) { return binary(Op::Div, a, b); }
inline Expr operator-(const Expr& a) { return unary(Op::Neg, a); }
inline Expr operator!(const Expr& a) { return unary(Op::Not, a); }
inline Expr operator&(const Expr& a, const Expr& b) { return binary(Op::And, a, b); }
inline Expr operator|(const Expr& a, const Expr& b) { return binary(Op::Or, a, b); }
inline Expr floor_div(const Expr& a, const Expr& b) { return binary(Op::FloorDiv, a, b); }
inline Expr floor_mod(const Expr& a, const Expr& b) { return binary(Op::FloorMod, a, b); }
inline Expr minimum(const Expr& a, const Expr& b) { return binary(Op::Min, a, b); }
inline Expr maximum(const Expr& a, const Expr& b) { return binary(Op::Max, a, b); }
inline Expr clamp(const Expr& x, const Expr& low, const Expr& high) {
  return minimum(maximum(x, low), high);
}
inline Expr eq(const Expr& a, const Expr& b) { return binary(Op::Eq, a, b); }
inline Expr ne(const Expr& a, const Expr& b) { return binary(Op::Ne, a, b); }
inline Expr lt(const Expr& a, const Expr& b) { return binary(Op::Lt, a, b); }
inline Expr le(const Expr& a, const Expr& b) { return binary(Op::Le, a, b); }
inline Expr gt(const Expr& a, const Expr& b) { return lt(b, a); }
inline Expr ge(const Expr& a, const Expr& b) { return le(b, a); }

/// The sum of each index times its stride.
Expr offset_at(const Indices& indices, const Indices& strides);
/// The same with constant strides.
Expr flatten(const Indices& indices, const Extents& strides);
/// The indices of row-major `position` within `extents`.
Indices unflatten(const Expr& position, const Extents& extents);

}  // namespace ingot

template <>
struct std::hash<ingot::Expr> {
  size_t operator()(const ingot::Expr& expr) const { return expr.node().identity[0]; }
};
