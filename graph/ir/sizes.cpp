#include "graph/ir/sizes.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/ir/linear_form.h"
#include "graph/ir/traverse.h"
#include "support/error.h"

namespace ingot {

Dim::Dim(int64_t bound, const Expr& extent) : bound(extent.as_integer().value_or(bound)) {
  if (extent.op() != Op::Const) size = extent;
}

Shape static_shape(const Extents& extents) { return {extents.begin(), extents.end()}; }

Extents bounds_of(const Shape& shape) {
  Extents bounds;
  for (const Dim& dim : shape) bounds.push_back(dim.bound);
  return bounds;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Dim& dim : shape) {
    text += fmt::format("{}{}{}", text.empty() ? "" : "x", dim.is_static() ? "" : "<=", dim.bound);
  }
  return text.empty() ? "scalar" : text;
}

Expr symbol(const Value& value, Interval range, int64_t typical) {
  INGOT_CHECK(value.dtype() == DType::Int64 && value.rank() == 0 && range.low <= range.high);
  const Scalar usual = Scalar::of_integer(DType::Int64, std::clamp(typical, range.low, range.high));
  return Expr(
      ExprNode{.op = Op::Size, .constant = usual, .source = value, .name = "size", .range = range});
}

std::vector<Expr> symbols_in(const Expr& expr) {
  return expr.has_symbols() ? find_all(expr, Op::Size) : std::vector<Expr>();
}

Expr with_symbols_at(const Expr& expr, const std::function<int64_t(const Expr&)>& number) {
  if (!expr.has_symbols()) return expr;
  return rewrite(
      expr, [&](const Expr& part) { return part.op() == Op::Size ? Expr(number(part)) : part; });
}

int64_t typical(const Expr& size) {
  return with_symbols_at(size, [](const Expr& s) { return s.constant().bits(); }).range().high;
}

int64_t typical(const Dim& dim) {
  return dim.is_static() ? dim.bound : std::max<int64_t>(std::min(typical(dim.size), dim.bound), 1);
}

Extents typical_extents(const Shape& shape) {
  Extents extents;
  for (const Dim& dim : shape) extents.push_back(typical(dim));
  return extents;
}

Extents typical_extents(const std::vector<Axis>& axes) {
  Extents extents;
  for (const Axis& axis : axes) extents.push_back(typical(axis));
  return extents;
}

Expr at_ordering_sizes(const Expr& expr) {
  return with_symbols_at(expr,
                         [](const Expr& s) { return std::max<int64_t>(s.constant().bits(), 2); });
}

Indices sizes_of(const Shape& shape) {
  Indices sizes;
  for (const Dim& dim : shape) sizes.push_back(dim.extent());
  return sizes;
}

Indices sizes_of(const std::vector<Axis>& axes) {
  Indices sizes;
  for (const Axis& axis : axes) sizes.push_back(axis.extent);
  return sizes;
}

Expr product_of(const Indices& sizes) {
  Expr count = 1;
  for (const Expr& size : sizes) count = count * size;
  return count;
}

Indices dense_strides(const Indices& sizes) {
  Indices strides(sizes.size());
  Expr stride = 1;
  for (size_t d = sizes.size(); d-- > 0;) {
    strides[d] = stride;
    if (sizes[d] != Expr(0)) stride = stride * sizes[d];
  }
  return strides;
}

Indices point_at(const Expr& position, const Indices& sizes) {
  Extents extents;
  for (const Expr& size : sizes) {
    if (const auto known = size.as_integer()) extents.push_back(*known);
  }
  if (extents.size() == sizes.size()) return unflatten(position, extents);

  // The position is in range, so the leading digit needs no remainder.
  const size_t leading =
      std::ranges::find_if(sizes, [](const Expr& size) { return size != Expr(1); }) - sizes.begin();
  Indices point(sizes.size(), 0);
  Expr rest = position;
  for (size_t d = sizes.size() - 1; d > leading; --d) {
    point[d] = floor_mod(rest, sizes[d]);
    rest = floor_div(rest, sizes[d]);
  }
  point[leading] = rest;
  return point;
}

std::vector<RangedDimension> ranged_dimensions(const std::vector<Value>& inputs) {
  std::vector<RangedDimension> found;
  for (const Value& input : inputs) {
    for (const Dim& dim : input.shape()) {
      const LinearForm form(dim.extent());
      if (form.terms().size() != 1) continue;
      const auto& [atom, step] = form.terms().front();
      if (atom.op() == Op::Size && form.constant() >= 0 && form.constant() < step &&
          std::ranges::count(found, atom, &RangedDimension::symbol) == 0) {
        found.push_back({atom, dim.size, step});
      }
    }
  }
  return found;
}

}  // namespace ingot
