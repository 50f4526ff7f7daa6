#include "graph/ir/graph.h"

#include <type_traits>
#include <unordered_set>

#include "graph/ir/traverse.h"

namespace ingot {
namespace {

// Calls `on_value` and `on_expr` on what a primitive holds outside its blocks. `P` is Primitive,
// const or not.
template <typename P, typename OnValue, typename OnExpr>
void for_each_operand(P& primitive, const OnValue& on_value, const OnExpr& on_expr) {
  if (auto* compute = std::get_if<Compute>(&primitive)) {
    on_expr(compute->body);
    for (auto& axis : compute->axes) on_expr(axis.extent);
  } else if (auto* concat = std::get_if<Concat>(&primitive)) {
    for (auto& piece : concat->pieces) on_value(piece);
  } else if (auto* scatter = std::get_if<Scatter>(&primitive)) {
    on_value(scatter->base);
    for (auto& axis : scatter->axes) on_expr(axis.extent);
    on_expr(scatter->condition);
    for (auto& index : scatter->indices) on_expr(index);
    on_expr(scatter->update);
  } else if (auto* scan = std::get_if<Scan>(&primitive)) {
    on_value(scan->input);
  } else if (auto* sort = std::get_if<ArgSort>(&primitive)) {
    on_value(sort->input);
  } else if (auto* nms = std::get_if<NonMaxSuppression>(&primitive)) {
    for (auto* value : {&nms->boxes, &nms->scores, &nms->max_per_class, &nms->iou_threshold,
                        &nms->score_threshold}) {
      on_value(*value);
    }
  } else if (auto* branch = std::get_if<If>(&primitive)) {
    on_value(branch->condition);
  } else if (auto* loop = std::get_if<Loop>(&primitive)) {
    on_value(loop->trip_count);
    on_value(loop->condition);
    for (auto& value : loop->initial) on_value(value);
  } else if (auto* require = std::get_if<Require>(&primitive)) {
    on_value(require->condition);
  }
}

template <typename B, typename N>
std::vector<B*> owned_blocks(N& node) {
  if (auto* branch = std::get_if<If>(&node.primitive)) {
    return {&branch->then_block, &branch->else_block};
  }
  if (auto* loop = std::get_if<Loop>(&node.primitive)) return {&loop->body};
  return {};
}

class InputCollector {
 public:
  void visit(const Node& node) {
    seen_.insert(node.outputs.begin(), node.outputs.end());
    for_each_operand(
        node.primitive, [&](const Value& value) { read(value); },
        [&](const Expr& expr) {
          for (const Expr& load : find_all(expr, Op::Load)) read(load.source());
          read_symbols(expr);
        });
    for (const Block* block : blocks_of(node)) {
      seen_.insert(block->parameters.begin(), block->parameters.end());
      for (const Node& inner : block->nodes) visit(inner);
      for (const Value& result : block->results) read(result);
    }
    for (const Value& output : node.outputs) read_sizes(output);
  }

  std::vector<Value> take() { return std::move(inputs_); }

 private:
  void read(const Value& value) {
    if (!seen_.insert(value).second) return;
    inputs_.push_back(value);
    read_sizes(value);
  }

  void read_sizes(const Value& value) {
    for (const Dim& dim : value.shape()) {
      if (!dim.is_static()) read_symbols(dim.size);
    }
  }

  void read_symbols(const Expr& expr) {
    for (const Expr& symbol : symbols_in(expr)) read(symbol.source());
  }

  std::unordered_set<Value> seen_;
  std::vector<Value> inputs_;
};

}  // namespace

std::vector<Value> inputs_of(const Node& node) {
  InputCollector collector;
  collector.visit(node);
  return collector.take();
}

std::vector<Expr> symbols_of(const Node& node) {
  std::vector<Expr> symbols;
  const auto add = [&](const Expr& expr) {
    for (const Expr& symbol : symbols_in(expr)) {
      if (std::ranges::count(symbols, symbol) == 0) symbols.push_back(symbol);
    }
  };
  const auto add_shape = [&](const Value& value) {
    for (const Dim& dim : value.shape()) {
      if (!dim.is_static()) add(dim.size);
    }
  };
  for_each_operand(node.primitive, add_shape, [&](const Expr& expr) {
    add(expr);
    for (const Expr& load : find_all(expr, Op::Load)) add_shape(load.source());
  });
  for (const Value& output : node.outputs) add_shape(output);
  return symbols;
}

std::vector<const Block*> blocks_of(const Node& node) { return owned_blocks<const Block>(node); }

std::vector<Block*> blocks_of(Node& node) { return owned_blocks<Block>(node); }

Node replace_inputs(Node node, const std::function<Value(const Value&)>& replace) {
  const auto replace_load = [&](const Expr& expr) {
    if (expr.op() != Op::Load) return expr;
    const Value source = replace(expr.source());
    return source == expr.source() ? expr : source(expr.operands());
  };
  for_each_operand(
      node.primitive, [&](Value& value) { value = replace(value); },
      [&](Expr& expr) { expr = rewrite(expr, replace_load); });
  for (Block* block : blocks_of(node)) {
    for (Node& inner : block->nodes) inner = replace_inputs(std::move(inner), replace);
    for (Value& result : block->results) result = replace(result);
  }
  return node;
}

}  // namespace ingot
