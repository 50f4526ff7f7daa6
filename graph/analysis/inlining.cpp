#include "graph/analysis/inlining.h"

#include <algorithm>

#include "graph/analysis/patterns.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

bool is_cheap(const Expr& expr) {
  const auto reads_nothing = [](const Expr& e) { return find_all(e, Op::Load).empty(); };
  switch (expr.op()) {
    case Op::Const: return true;
    case Op::Load:
      return std::all_of(expr.operands().begin(), expr.operands().end(), reads_nothing);
    case Op::Cast: return is_cheap(expr.operand(0));
    case Op::Guard:
      return reads_nothing(expr.operand(0)) && is_cheap(expr.operand(1)) &&
             expr.operand(2).op() == Op::Const;
    default:
      return expr.dtype() == DType::Int64 && reads_nothing(expr) &&
             find_all(expr, Op::Reduce).empty();
  }
}

}  // namespace

bool is_view(const Node& node) {
  const auto* compute = node.as<Compute>();
  return compute != nullptr && is_cheap(compute->body);
}

bool is_map(const Node& node) {
  const auto* compute = node.as<Compute>();
  return compute != nullptr && !reduction_of(*compute).has_value();
}

std::vector<Expr> loads_of(const Expr& expr, const Value& value) {
  std::vector<Expr> loads = find_all(expr, Op::Load);
  std::erase_if(loads, [&](const Expr& load) { return load.source() != value; });
  return loads;
}

Expr inline_into(const Expr& expr, const Node& producer) {
  const Compute& definition = *producer.as<Compute>();
  return rewrite(expr, [&](const Expr& part) {
    if (part.op() != Op::Load || part.source() != producer.output()) return part;
    return substitute(definition.body, definition.axes, part.operands());
  });
}

void merge_origins(std::vector<std::string>& origins, const std::vector<std::string>& earlier) {
  // Enough to find a kernel in the model, and it keeps a long chain's cost linear.
  constexpr size_t kMostOrigins = 64;
  std::vector<std::string> merged = earlier;
  for (std::string& origin : origins) {
    if (std::find(earlier.begin(), earlier.end(), origin) == earlier.end()) {
      merged.push_back(std::move(origin));
    }
  }
  if (merged.size() > kMostOrigins) merged.erase(merged.begin(), merged.end() - kMostOrigins);
  origins = std::move(merged);
}

}  // namespace ingot
