// What an expression derives from its operands: its range, its symbols and its identity.

#include <algorithm>
#include <atomic>

#include "graph/ir/expr.h"
#include "support/arithmetic.h"
#include "support/hash.h"

namespace ingot {
namespace {

// The interval between the extremes, or everything if int64 arithmetic would wrap.
Interval span_of(std::initializer_list<__int128> extremes) {
  const Interval all;
  const auto [low, high] = std::minmax(extremes);
  if (low < all.low || high > all.high) return all;
  return {static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

Interval range_of_binary(Op op, Interval a, Interval b) {
  const __int128 low = a.low;
  const __int128 high = a.high;
  switch (op) {
    case Op::Add: return span_of({low + b.low, high + b.high});
    case Op::Mul: return span_of({low * b.low, low * b.high, high * b.low, high * b.high});
    case Op::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::FloorDiv:
      if (b.low > 0) {
        return span_of({floor_div(a.low, b.low), floor_div(a.low, b.high), floor_div(a.high, b.low),
                        floor_div(a.high, b.high)});
      }
      return b.low == 0 && a.low >= 0 ? Interval{0, a.high} : Interval{};
    case Op::FloorMod:
      return b.low >= 0 ? Interval{0, std::max<int64_t>(b.high - 1, 0)} : Interval{};
    // Never a single point, which would fold the check away.
    case Op::CheckedIndex: return {0, std::max<int64_t>(b.high, 2) - 1};
    default: return {};
  }
}

Interval range_of(const ExprNode& node) {
  if (node.dtype != DType::Int64) return {};
  const std::vector<Expr>& operands = node.operands;
  switch (node.op) {
    case Op::Const: return {node.constant.bits(), node.constant.bits()};
    case Op::Var:
    case Op::Size: return node.range;
    case Op::Iota: return {0, node.lanes - 1};
    case Op::Broadcast: return operands[0].range();
    case Op::Cast: {
      const DType from = operands[0].dtype();
      if (is_float(from) || size_of(from) == 8) return {};
      return {Scalar::lowest(from).bits(), Scalar::highest(from).bits()};
    }
    case Op::Select:
    case Op::Guard:
      return {std::min(operands[1].range().low, operands[2].range().low),
              std::max(operands[1].range().high, operands[2].range().high)};
    default:
      if (!is_binary(node.op) && node.op != Op::CheckedIndex) return {};
      return range_of_binary(node.op, operands[0].range(), operands[1].range());
  }
}

bool keeps_sizes(Op op) {
  return op == Op::Const || op == Op::Size || op == Op::Add || op == Op::Mul ||
         op == Op::FloorDiv || op == Op::FloorMod || op == Op::Min || op == Op::Max;
}

void derive_identity(ExprNode& node) {
  static std::atomic<uint64_t> last_variable = 0;
  if (node.op == Op::Var) node.newest_variable = ++last_variable;

  std::vector<uint64_t> words = {static_cast<uint64_t>(node.op) << 48 |
                                     static_cast<uint64_t>(node.combiner) << 40 |
                                     static_cast<uint64_t>(node.dtype) << 32 | node.lanes,
                                 static_cast<uint64_t>(node.constant.bits())};
  words.insert(words.end(), node.pattern.begin(), node.pattern.end());
  if (node.op == Op::Size) words.push_back(checksum(node.source.name()));
  // The outline leaves out serial numbers, so it is the same in every run and can order terms.
  for (const Expr& operand : node.operands) words.push_back(operand.node().outline);
  node.outline = checksum(std::as_bytes(std::span(words)));

  words = {node.outline, node.source.id(), node.newest_variable};
  for (const Expr& operand : node.operands) {
    words.insert(words.end(), operand.node().identity.begin(), operand.node().identity.end());
    node.newest_variable = std::max(node.newest_variable, operand.newest_variable());
  }
  for (uint64_t& half : node.identity) {
    half = checksum(std::as_bytes(std::span(words)));
    words.push_back(0);
  }
}

}  // namespace

Expr::Expr(ExprNode node) {
  node.range = range_of(node);
  node.has_symbols = node.op == Op::Size || std::ranges::any_of(node.operands, &Expr::has_symbols);
  node.is_size = node.dtype == DType::Int64 && keeps_sizes(node.op) &&
                 std::ranges::all_of(node.operands, &Expr::is_size);
  node.newest_variable = 0;
  derive_identity(node);
  node_ = std::make_shared<const ExprNode>(std::move(node));
}

Expr::Expr(Scalar constant)
    : Expr(ExprNode{.op = Op::Const, .dtype = constant.dtype(), .constant = constant}) {}

std::optional<int64_t> Expr::as_integer() const {
  if (op() != Op::Const || is_float(dtype())) return std::nullopt;
  return constant().bits();
}

}  // namespace ingot
