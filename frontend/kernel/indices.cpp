#include "frontend/kernel/indices.h"

#include <algorithm>
#include <cstdlib>

#include "frontend/kernel/functions.h"
#include "graph/ir/linear_form.h"
#include "graph/ir/traverse.h"
#include "support/error.h"

namespace ingot::kernel_language {
namespace {

/// Of any part of an index, so that none wraps.
constexpr double kLargestIndex = 0x1p48;

int64_t largest_magnitude(const Expr& index) {
  const auto [low, high] = index.range();
  return index.range().is_bounded() ? std::max(std::abs(low), std::abs(high)) : INT64_MAX;
}

}  // namespace

Shape shape_of(const Scope& scope) {
  Shape shape;
  for (const Index& index : scope) shape.emplace_back(index.count);
  return shape;
}

Scope at_steps(Scope scope, const Indices& steps) {
  for (size_t i = 0; i < scope.size(); ++i) scope[i].step = steps[i];
  return scope;
}

const Index* find_index(const Scope& scope, const std::string& name) {
  const auto found = std::find_if(scope.begin(), scope.end(),
                                  [&](const Index& index) { return index.name == name; });
  return found != scope.end() ? &*found : nullptr;
}

Expr extreme_of(const Expr& index, const Scope& scope, bool is_greatest) {
  if (!LinearForm(index).is_affine()) return is_greatest ? index.range().high : index.range().low;
  Expr extreme = index;
  for (const Index& each : scope) {
    if (each.step.op() != Op::Var) continue;
    const std::optional<int64_t> stride = stride_along(index, each.step);
    if (!stride) continue;
    extreme = substitute(
        extreme, {{each.step, (*stride > 0) == is_greatest ? each.count.extent() - 1 : Expr(0)}});
  }
  return extreme;
}

Expr IndexReader::read(const Term& term, const Scope& scope) const {
  if (term.kind == Term::Kind::Number) return whole_number(term.token, file_);
  if (sizes_.is_named_by(term)) return sizes_.extent_of(term.token.text);
  const Index* index = term.kind == Term::Kind::Name ? find_index(scope, term.token.text) : nullptr;
  if (index != nullptr) return index->step + index->first;
  if (term.kind == Term::Kind::Name && scope.empty()) {
    reject(file_, term.token,
           fmt::format("'{0}' is not an index here, nor a size; declare one as `size {0}: 1..64`",
                       term.token.text));
  }
  if (term.kind == Term::Kind::Name) {
    reject(file_, term.token,
           fmt::format("'{0}' is not an index here; put it on the left, or in sum({0})",
                       term.token.text));
  }
  if (term.kind != Term::Kind::Operation || function_of(term, file_).needs_floats) {
    reject(file_, term.token, "an index is made of index names, whole numbers and + - * / %");
  }
  Op op = function_of(term, file_).op;
  const Expr left = read(term.operands[0], scope);
  // The clamp changes no value, and makes the range known.
  if (op == Op::Abs) return clamp(unary(op, left), 0, largest_magnitude(left));
  if (is_unary(op)) return unary(op, left);
  const Expr right = read(term.operands[1], scope);
  const auto a = static_cast<double>(largest_magnitude(left));
  const auto b = static_cast<double>(largest_magnitude(right));
  if ((op == Op::Mul ? a * b : a + b) > kLargestIndex) {
    reject(file_, term.token, "this part of an index can pass 2^48; use smaller numbers");
  }
  if (op == Op::Div || op == Op::Rem) {
    if (right.range().low <= 0) reject(file_, term.token, "an index's divisor must be positive");
    op = op == Op::Div ? Op::FloorDiv : Op::FloorMod;
  }
  return binary(op, left, right);
}

std::pair<const Token*, Expr> IndexReader::split_target(const Term& term) const {
  if (term.kind == Term::Kind::Number || sizes_.is_named_by(term)) return {nullptr, read(term, {})};
  if (term.kind == Term::Kind::Name) return {&term.token, 0};
  const bool adds = term.token.text == "+";
  if (term.operands.size() == 2 && (adds || term.token.text == "-")) {
    const auto [left_name, left] = split_target(term.operands[0]);
    const auto [right_name, right] = split_target(term.operands[1]);
    if (right_name == nullptr) return {left_name, adds ? left + right : left - right};
    if (left_name == nullptr && adds) return {right_name, left + right};
  }
  reject(file_, term.token,
         "an index on the left is a name, a number, or a name plus or minus a number");
}

}  // namespace ingot::kernel_language
