#include <unordered_set>

#include "graph/ir/graph.h"
#include "graph/ir/printer.h"
#include "graph/ir/traverse.h"
#include "support/error.h"

namespace ingot {
namespace {

bool is_scalar(const Value& value, DType type) {
  return value.dtype() == type && value.rank() == 0;
}

bool is_stored_alike(const Value& a, const Value& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape();
}

void verify_expression(const Expr& root, const std::vector<Axis>& axes, const Expr& current = {}) {
  std::unordered_set<Expr> bound;
  if (current.has_value()) bound.insert(current);
  for (const Axis& axis : axes) bound.insert(axis.variable);
  const std::vector<Expr> reductions = find_all(root, Op::Reduce);
  INGOT_CHECK(reductions.size() <= 1);
  for (const Expr& reduction : reductions) {
    for (const Axis& axis : reduction_axes(reduction)) bound.insert(axis.variable);
  }
  for_each_subexpression(root, [&](const Expr& expr) {
    INGOT_CHECK(expr.lanes() == 1 && !is_only_in_loops(expr.op()));
    if (expr.op() == Op::Var) INGOT_CHECK(bound.contains(expr));
    if (expr.op() == Op::Guard && !reductions.empty()) {
      INGOT_CHECK(find_all(expr.operand(1), Op::Reduce).empty());
      INGOT_CHECK(find_all(expr.operand(2), Op::Reduce).empty());
    }
  });
}

void verify_primitive(const Compute& compute, const std::vector<Value>& outputs) {
  INGOT_CHECK(outputs.size() == 1 && outputs[0].dtype() == compute.body.dtype());
  INGOT_CHECK(outputs[0].rank() == std::ssize(compute.axes));
  for (size_t d = 0; d < compute.axes.size(); ++d) {
    INGOT_CHECK(compute.axes[d].extent == outputs[0].shape()[d].extent());
  }
  verify_expression(compute.body, compute.axes);
}

void verify_primitive(const Concat& concat, const std::vector<Value>& outputs) {
  INGOT_CHECK(outputs.size() == 1 && concat.axis >= 0 && concat.axis < outputs[0].rank());
  Expr total = 0;
  for (const Value& piece : concat.pieces) {
    INGOT_CHECK(piece.dtype() == outputs[0].dtype() && piece.rank() == outputs[0].rank());
    Shape expected = outputs[0].shape();
    expected[concat.axis] = piece.shape()[concat.axis];
    INGOT_CHECK(piece.shape() == expected);
    total = total + expected[concat.axis].extent();
  }
  INGOT_CHECK(total == outputs[0].shape()[concat.axis].extent());
}

void verify_primitive(const Require& require, const std::vector<Value>& outputs) {
  INGOT_CHECK(is_scalar(require.condition, DType::Bool) && outputs.size() == 1);
}

void verify_primitive(const Scatter& scatter, const std::vector<Value>& outputs) {
  INGOT_CHECK(outputs.size() == 1 && is_stored_alike(outputs[0], scatter.base));
  INGOT_CHECK(std::ssize(scatter.indices) == scatter.base.rank());
  INGOT_CHECK(scatter.condition.dtype() == DType::Bool);
  INGOT_CHECK(scatter.update.dtype() == scatter.base.dtype());
  verify_expression(scatter.condition, scatter.axes);
  for (const Expr& index : scatter.indices) verify_expression(index, scatter.axes);
  verify_expression(scatter.update, scatter.axes, scatter.current);
}

void verify_primitive(const Scan& scan, const std::vector<Value>& outputs) {
  INGOT_CHECK(outputs.size() == 1 && is_stored_alike(outputs[0], scan.input));
  INGOT_CHECK(scan.axis >= 0 && scan.axis < scan.input.rank());
}

void verify_primitive(const ArgSort& sort, const std::vector<Value>& outputs) {
  INGOT_CHECK(outputs.size() == 1 && outputs[0].dtype() == DType::Int64);
  INGOT_CHECK(outputs[0].rank() == sort.input.rank());
  INGOT_CHECK(sort.axis >= 0 && sort.axis < sort.input.rank());
  INGOT_CHECK(outputs[0].extents()[sort.axis] <= sort.input.extents()[sort.axis]);
}

void verify_primitive(const NonMaxSuppression& nms, const std::vector<Value>& outputs) {
  INGOT_CHECK(nms.boxes.rank() == 3 && nms.scores.rank() == 3);
  INGOT_CHECK(is_scalar(nms.max_per_class, DType::Int64));
  INGOT_CHECK(is_scalar(nms.iou_threshold, DType::Float32));
  INGOT_CHECK(is_scalar(nms.score_threshold, DType::Float32));
  INGOT_CHECK(outputs.size() == 2 && is_scalar(outputs[0], DType::Int64));
  INGOT_CHECK(outputs[1].dtype() == DType::Int64 && outputs[1].rank() == 2);
}

void verify_primitive(const If& branch, const std::vector<Value>& outputs) {
  INGOT_CHECK(is_scalar(branch.condition, DType::Bool));
  for (const Block* block : {&branch.then_block, &branch.else_block}) {
    INGOT_CHECK(block->parameters.empty() && block->results.size() == outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      INGOT_CHECK(is_stored_alike(outputs[i], block->results[i]));
    }
  }
}

void verify_primitive(const Loop& loop, const std::vector<Value>& outputs) {
  const Block& body = loop.body;
  INGOT_CHECK(is_scalar(loop.trip_count, DType::Int64) && is_scalar(loop.condition, DType::Bool));
  INGOT_CHECK(body.parameters.size() == 1 + loop.initial.size());
  INGOT_CHECK(body.results.size() == outputs.size() && outputs.size() > loop.initial.size());
  INGOT_CHECK(is_scalar(body.parameters[0], DType::Int64) && is_scalar(outputs[0], DType::Int64));
  INGOT_CHECK(is_scalar(body.results[0], DType::Bool));
  for (size_t i = 1; i < outputs.size(); ++i) {
    if (i <= loop.initial.size()) {
      for (const Value& carried : {loop.initial[i - 1], body.parameters[i], body.results[i]}) {
        INGOT_CHECK(is_stored_alike(outputs[i], carried));
      }
    } else {
      Extents stacked = body.results[i].extents();
      stacked.insert(stacked.begin(), loop.max_iterations);
      INGOT_CHECK(outputs[i].dtype() == body.results[i].dtype() && outputs[i].extents() == stacked);
    }
  }
}

void verify_block(const Block& block, std::unordered_set<Value>& visible) {
  std::vector<Value> defined;
  const auto define = [&](const Value& value) {
    if (value.is_constant() || !visible.insert(value).second) {
      bug("'{}' is defined twice", value.name());
    }
    defined.push_back(value);
  };
  const auto use = [&](const Value& value) {
    if (!value.is_constant() && !visible.contains(value)) {
      bug("'{}' is read where it is not defined", value.name());
    }
  };
  for (const Value& parameter : block.parameters) define(parameter);
  for (const Node& node : block.nodes) {
    for (const Value& input : inputs_of(node)) use(input);
    try {
      std::visit([&](const auto& kind) { verify_primitive(kind, node.outputs); }, node.primitive);
    } catch (const InternalError& error) {
      bug("{} in\n{}", error.what(), Printer().text(node));
    }
    for (const Block* inner : blocks_of(node)) verify_block(*inner, visible);
    for (const Value& output : node.outputs) define(output);
  }
  for (const Value& result : block.results) use(result);
  for (const Value& value : defined) visible.erase(value);
}

}  // namespace

void verify(const Graph& graph) {
  INGOT_CHECK(graph.input_names.size() == graph.body.parameters.size());
  INGOT_CHECK(graph.output_names.size() == graph.body.results.size());
  std::unordered_set<Value> visible;
  for (const RangedDimension& dimension : ranged_dimensions(graph.body.parameters)) {
    visible.insert(dimension.symbol.source());
  }
  if (graph.seed) visible.insert(graph.seed);
  verify_block(graph.body, visible);
}

}  // namespace ingot
