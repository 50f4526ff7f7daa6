#include "graph/ir/expr.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/ir/index_simplifier.h"
#include "graph/ir/traverse.h"
#include "support/error.h"

namespace ingot {
namespace {

int widest(const std::vector<Expr>& operands) {
  int lanes = 1;
  for (const Expr& operand : operands) lanes = std::max(lanes, operand.lanes());
  return lanes;
}

bool is_uniform(const Expr& expr) { return expr.lanes() == 1 || expr.op() == Op::Broadcast; }

const Expr& scalar_of(const Expr& uniform) {
  return uniform.op() == Op::Broadcast ? uniform.operand(0) : uniform;
}

// A lane-wise operation. One whose lanes are all equal is done once and broadcast.
Expr lanewise(Op op, DType type, std::vector<Expr> operands) {
  const int lanes = widest(operands);
  ExprNode node{.op = op, .dtype = type, .lanes = lanes};
  if (lanes > 1 && std::all_of(operands.begin(), operands.end(), is_uniform)) {
    for (Expr& operand : operands) operand = Expr(scalar_of(operand));
    return broadcast(
        with_operands(Expr(ExprNode{.op = op, .dtype = type, .operands = operands}), operands),
        lanes);
  }
  for (const Expr& operand : operands) node.operands.push_back(broadcast(operand, lanes));
  return Expr(std::move(node));
}

// Gives an int64 constant the other operand's type.
std::pair<Expr, Expr> unify(const Expr& a, const Expr& b) {
  if (a.dtype() == b.dtype()) return {a, b};
  if (b.op() == Op::Const && b.dtype() == DType::Int64) return {a, cast(a.dtype(), b)};
  if (a.op() == Op::Const && a.dtype() == DType::Int64) return {cast(b.dtype(), a), b};
  bug("operands of types {} and {}", to_string(a.dtype()), to_string(b.dtype()));
}

bool is_defined_on(Op op, DType type) {
  switch (op) {
    case Op::Not:
    case Op::And:
    case Op::Or:
    case Op::Xor: return !is_float(type);
    case Op::FloorDiv:
    case Op::FloorMod:
    case Op::Shl:
    case Op::Shr: return is_integer(type);
    case Op::Min:
    case Op::Max: return true;
    case Op::Pow: return is_float(type);
    default:
      if (op >= Op::Floor && is_unary(op)) return is_float(type);
      return is_comparison(op) || type != DType::Bool;
  }
}

void check_defined_on(Op op, DType type) {
  if (!is_defined_on(op, type)) bug("{} is not defined on {}", to_string(op), to_string(type));
}

bool is_literal(const Expr& expr, int64_t value) {
  const Expr& scalar = scalar_of(expr);
  return scalar.op() == Op::Const && scalar.constant() == Scalar::of_integer(expr.dtype(), value);
}

// `a op b` where `b` is neutral or absorbing. For floats x + 0 is not x, nor x * 0 zero.
std::optional<Expr> simplify_by_right_operand(Op op, const Expr& a, const Expr& b) {
  if (a.lanes() < b.lanes()) return std::nullopt;
  if ((op == Op::Mul || op == Op::Div) && is_literal(b, 1)) return a;
  if ((op == Op::Sub || (op == Op::Add && !is_float(a.dtype()))) && is_literal(b, 0)) return a;
  if (a.dtype() == DType::Bool && (op == Op::And || op == Op::Or)) {
    if (a == b || is_literal(b, op == Op::And ? 1 : 0)) return a;
    if (is_literal(b, op == Op::And ? 0 : 1)) return broadcast(b, a.lanes());
  }
  return std::nullopt;
}

Expr conditional(Op op, const Expr& condition, const Expr& if_true, const Expr& if_false) {
  INGOT_CHECK(condition.dtype() == DType::Bool);
  const auto [a, b] = unify(if_true, if_false);
  const int lanes = widest({condition, a, b});
  if (is_literal(condition, 1) || a == b) return broadcast(a, lanes);
  if (is_literal(condition, 0)) return broadcast(b, lanes);
  return lanewise(op, a.dtype(), {condition, a, b});
}

}  // namespace

Expr variable(std::string name, DType type, int lanes, Interval range) {
  return Expr(ExprNode{
      .op = Op::Var, .dtype = type, .lanes = lanes, .name = std::move(name), .range = range});
}

Expr index_variable(std::string name, int64_t extent) {
  return variable(std::move(name), DType::Int64, 1, {0, std::max<int64_t>(extent - 1, 0)});
}

Axis::Axis(std::string name, const Dim& dim)
    : variable(index_variable(std::move(name), dim.bound)), extent(dim.extent()) {}

std::vector<Axis> make_axes(const std::string& prefix, const Shape& shape) {
  std::vector<Axis> axes;
  for (const Dim& dim : shape) axes.emplace_back(prefix + std::to_string(axes.size()), dim);
  return axes;
}

Indices indices_of(const std::vector<Axis>& axes) {
  Indices indices;
  for (const Axis& axis : axes) indices.push_back(axis.index());
  return indices;
}

Expr literal(DType type, double value, int lanes) {
  return broadcast(Expr(Scalar::of_float(type, value)), lanes);
}

Expr integer_literal(DType type, int64_t value, int lanes) {
  return broadcast(Expr(Scalar::of_integer(type, value)), lanes);
}

Expr boolean(bool value) { return integer_literal(DType::Bool, value ? 1 : 0); }

Expr cast(DType type, const Expr& value) {
  if (value.dtype() == type) return value;
  if (value.op() == Op::Const) return Expr(cast(type, value.constant()));
  return lanewise(Op::Cast, type, {value});
}

Expr bitcast(DType type, const Expr& value) {
  INGOT_CHECK(size_of(type) == size_of(value.dtype()));
  if (value.dtype() == type) return value;
  if (value.op() == Op::Const) return Expr(bitcast(type, value.constant()));
  return lanewise(Op::Bitcast, type, {value});
}

Expr unary(Op op, const Expr& a) {
  INGOT_CHECK(is_unary(op));
  check_defined_on(op, a.dtype());
  if (a.op() == Op::Const) return Expr(apply(op, a.constant()));
  if (op == Op::Neg && a.dtype() == DType::Int64) return a * -1;
  if ((op == Op::Not || op == Op::Neg) && a.op() == op) return a.operand(0);
  return lanewise(op, a.dtype(), {a});
}

Expr binary(Op op, const Expr& a, const Expr& b) {
  INGOT_CHECK(is_binary(op));
  const auto [x, y] = unify(a, b);
  check_defined_on(op, x.dtype());
  if (x.op() == Op::Const && y.op() == Op::Const) {
    return Expr(apply(op, x.constant(), y.constant()));
  }
  if (const auto simpler = simplify_by_right_operand(op, x, y)) return *simpler;
  if (op == Op::Add || op == Op::Mul || op == Op::And || op == Op::Or) {
    if (const auto simpler = simplify_by_right_operand(op, y, x)) return *simpler;
  }
  if (x.dtype() == DType::Int64 && x.lanes() == 1 && y.lanes() == 1) {
    if (const auto simpler = simplify_index(op, x, y)) return *simpler;
  }
  return lanewise(op, is_comparison(op) ? DType::Bool : x.dtype(), {x, y});
}

Expr select(const Expr& condition, const Expr& a, const Expr& b) {
  return conditional(Op::Select, condition, a, b);
}

Expr guard(const Expr& condition, const Expr& a, const Expr& b) {
  return conditional(Op::Guard, condition, a, b);
}

Expr checked_index(const Expr& index, const Expr& extent) {
  INGOT_CHECK(index.dtype() == DType::Int64 && extent.dtype() == DType::Int64);
  if (index.range().low >= 0 && index.range().high < extent.range().low) {
    return broadcast(index, widest({index, extent}));
  }
  return lanewise(Op::CheckedIndex, DType::Int64, {index, extent});
}

Expr reduce(Op combiner, const std::vector<Axis>& axes, const Expr& body) {
  ExprNode node{.op = Op::Reduce, .dtype = body.dtype(), .operands = {body}, .combiner = combiner};
  check_defined_on(combiner, body.dtype());
  for (const Axis& axis : axes) {
    INGOT_CHECK(axis.variable.op() == Op::Var);
    if (axis.extent == Expr(0)) return Expr(identity_of(combiner, body.dtype()));
    if (axis.extent == Expr(1)) {
      node.operands[0] = substitute(node.operands[0], {{axis.variable, 0}});
    } else {
      node.operands.insert(node.operands.end(), {axis.variable, axis.extent});
    }
  }
  return node.operands.size() == 1 ? node.operands[0] : Expr(std::move(node));
}

Expr reduce(Op combiner, const Shape& over, const std::function<Expr(const Indices&)>& body) {
  const std::vector<Axis> axes = make_axes("k", over);
  return reduce(combiner, axes, body(indices_of(axes)));
}

namespace {

std::vector<Axis> axes_among(const std::vector<Expr>& reduce_operands) {
  std::vector<Axis> axes;
  for (size_t i = 1; i + 1 < reduce_operands.size(); i += 2) {
    axes.emplace_back(reduce_operands[i], reduce_operands[i + 1]);
  }
  return axes;
}

}  // namespace

std::vector<Axis> reduction_axes(const Expr& reduction) {
  INGOT_CHECK(reduction.op() == Op::Reduce);
  return axes_among(reduction.operands());
}

Expr mul_add(const Expr& a, const Expr& b, const Expr& c) {
  INGOT_CHECK(a.dtype() == b.dtype() && a.dtype() == c.dtype());
  return is_float(a.dtype()) ? lanewise(Op::MulAdd, a.dtype(), {a, b, c}) : a * b + c;
}

Expr dot_add(const Expr& rows, const Expr& columns, const Expr& sums) {
  Expr dot(ExprNode{.op = Op::DotAdd,
                    .dtype = sums.dtype(),
                    .lanes = sums.lanes(),
                    .operands = {rows, columns, sums}});
  const int depth = depth_of_dot(dot);
  INGOT_CHECK(rows.lanes() / depth * (columns.lanes() / depth) == sums.lanes());
  return dot;
}

int depth_of_dot(const Expr& dot) {
  const int square = dot.operand(0).lanes() * dot.operand(1).lanes() / dot.lanes();
  return static_cast<int>(std::lround(std::sqrt(square)));
}

Expr broadcast(const Expr& value, int lanes) {
  if (value.lanes() == lanes) return value;
  INGOT_CHECK(value.lanes() == 1);
  return Expr(
      ExprNode{.op = Op::Broadcast, .dtype = value.dtype(), .lanes = lanes, .operands = {value}});
}

Expr iota(int lanes) {
  return lanes == 1 ? Expr(0) : Expr(ExprNode{.op = Op::Iota, .lanes = lanes});
}

Expr shuffle(const Expr& a, const Expr& b, std::vector<int> pattern) {
  INGOT_CHECK(a.dtype() == b.dtype() && a.lanes() == b.lanes() && a.lanes() > 1);
  const auto lanes = static_cast<int>(pattern.size());
  return Expr(ExprNode{.op = Op::Shuffle,
                       .dtype = a.dtype(),
                       .lanes = lanes,
                       .operands = {a, b},
                       .pattern = std::move(pattern)});
}

Expr lookup(const Expr& index, std::vector<int> table) {
  INGOT_CHECK(is_integer(index.dtype()) && std::has_single_bit(table.size()));
  if (const auto known = index.as_integer()) {
    return integer_literal(index.dtype(), table[*known & (std::ssize(table) - 1)]);
  }
  return Expr(ExprNode{.op = Op::Lookup,
                       .dtype = index.dtype(),
                       .lanes = index.lanes(),
                       .operands = {index},
                       .pattern = std::move(table)});
}

Expr horizontal(Op combiner, const Expr& vector) {
  if (vector.lanes() == 1) return vector;
  return Expr(ExprNode{
      .op = Op::Horizontal, .dtype = vector.dtype(), .operands = {vector}, .combiner = combiner});
}

Expr load_lanes(const Value& buffer, const Expr& index, int lanes) {
  INGOT_CHECK(buffer.rank() == 1 && (index.lanes() == 1 || index.lanes() == lanes));
  if (index.op() == Op::Broadcast) return broadcast(buffer({index.operand(0)}), lanes);
  return Expr(ExprNode{.op = Op::Load,
                       .dtype = buffer.dtype(),
                       .lanes = lanes,
                       .operands = {index},
                       .source = buffer});
}

Expr with_operands(const Expr& original, std::vector<Expr> operands) {
  const Op op = original.op();
  if (is_unary(op)) return unary(op, operands[0]);
  if (is_binary(op)) return binary(op, operands[0], operands[1]);
  switch (op) {
    case Op::Load:
      return original.lanes() == 1 ? original.source()(std::move(operands))
                                   : load_lanes(original.source(), operands[0], original.lanes());
    case Op::Cast: return cast(original.dtype(), operands[0]);
    case Op::Bitcast: return bitcast(original.dtype(), operands[0]);
    case Op::Select:
    case Op::Guard: return conditional(op, operands[0], operands[1], operands[2]);
    case Op::CheckedIndex: return checked_index(operands[0], operands[1]);
    case Op::Reduce: return reduce(original.combiner(), axes_among(operands), operands[0]);
    case Op::MulAdd: return mul_add(operands[0], operands[1], operands[2]);
    case Op::DotAdd: return dot_add(operands[0], operands[1], operands[2]);
    case Op::Broadcast: return broadcast(operands[0], original.lanes());
    case Op::Shuffle: return shuffle(operands[0], operands[1], original.pattern());
    case Op::Lookup: return lookup(operands[0], original.pattern());
    case Op::Horizontal: return horizontal(original.combiner(), operands[0]);
    default: return original;
  }
}

Expr offset_at(const Indices& indices, const Indices& strides) {
  INGOT_CHECK(indices.size() == strides.size());
  Expr offset = 0;
  for (size_t d = 0; d < indices.size(); ++d) offset = offset + indices[d] * strides[d];
  return offset;
}

Expr flatten(const Indices& indices, const Extents& strides) {
  return offset_at(indices, Indices(strides.begin(), strides.end()));
}

Indices unflatten(const Expr& position, const Extents& extents) {
  const Extents strides = row_major_strides(extents);
  Indices indices;
  bool is_leading = true;
  for (size_t d = 0; d < extents.size(); ++d) {
    if (extents[d] <= 1) {
      indices.emplace_back(0);
      continue;
    }
    // The position is in range, so the leading digit needs no remainder.
    const Expr quotient = floor_div(position, strides[d]);
    indices.push_back(is_leading ? quotient : floor_mod(quotient, extents[d]));
    is_leading = false;
  }
  return indices;
}

}  // namespace ingot
