#include "graph/ir/printer.h"

#include "graph/ir/traverse.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace ingot {
namespace {

struct Infix {
  std::string_view symbol;
  int precedence = 0;
};

Infix infix_of(Op op) {
  switch (op) {
    case Op::Or: return {"|", 1};
    case Op::And: return {"&", 2};
    case Op::Eq: return {"==", 3};
    case Op::Ne: return {"!=", 3};
    case Op::Lt: return {"<", 3};
    case Op::Le: return {"<=", 3};
    case Op::Add: return {"+", 4};
    case Op::Sub: return {"-", 4};
    case Op::Mul: return {"*", 5};
    case Op::Div: return {"/", 5};
    case Op::FloorDiv: return {"//", 5};
    case Op::FloorMod: return {"%", 5};
    default: return {};
  }
}

std::string text_of_constant(Scalar value) {
  if (value.dtype() == DType::Int64 || value.dtype() == DType::Bool) return to_string(value);
  if (value.dtype() == DType::Float32) return to_string(value) + "f";
  return fmt::format("{}({})", to_string(value.dtype()), to_string(value));
}

void append(std::string& list, const std::string& item) {
  list += list.empty() ? item : ", " + item;
}

}  // namespace

struct Printer::Sharing {
  std::unordered_map<Expr, int> uses;
  std::unordered_map<Expr, size_t> numbers;
};

std::string Printer::name_of(const Value& value) {
  if (names_ == Names::Original) return value.name();
  return values_.try_emplace(value, fmt::format("t{}", values_.size())).first->second;
}

std::string Printer::name_of_variable(const Expr& variable) {
  const auto [entry, is_new] = variables_.try_emplace(variable);
  if (is_new) {
    const std::string stem = names_ == Names::Canonical ? "v" : variable.name();
    const int uses = variable_uses_[stem]++;
    entry->second = uses == 0 ? stem : fmt::format("{}.{}", stem, uses);
  }
  return entry->second;
}

std::string Printer::declaration(const Value& value) {
  std::string shape;
  for (const Dim& dim : value.shape()) {
    if (!shape.empty()) shape += 'x';
    shape += dim.is_static() ? std::to_string(dim.bound)
                             : fmt::format("({}<={})", text(dim.size), dim.bound);
  }
  return fmt::format("{}: {}{}[{}]", name_of(value), value.is_constant() ? "const " : "",
                     to_string(value.dtype()), shape);
}

std::string Printer::text(const Expr& expr) {
  Sharing sharing;
  for_each_subexpression(expr, [&](const Expr& user) {
    for (const Expr& operand : user.operands()) ++sharing.uses[operand];
  });
  return text(expr, 0, sharing);
}

std::string Printer::text(const Expr& expr, int outer_precedence, Sharing& sharing) {
  if (expr.op() == Op::Const) return text_of_constant(expr.constant());
  if (expr.op() == Op::Var) return name_of_variable(expr);
  if (expr.op() == Op::Size) {
    if (names_ == Names::Original) return name_of(expr.source());
    // A kernel relies on the range, and its schedule on the typical value.
    return fmt::format("{}<{}..{}..{}>", name_of(expr.source()), expr.range().low,
                       expr.constant().bits(), expr.range().high);
  }
  if (const auto shared = sharing.numbers.find(expr); shared != sharing.numbers.end()) {
    return fmt::format("${}", shared->second);
  }
  const std::string result = operation(expr, sharing);
  // Judged by the expression, not by its text, whose length depends on names.
  int size = 0;
  if (sharing.uses[expr] > 1) for_each_subexpression(expr, [&](const Expr&) { ++size; });
  if (size > 5) {
    const size_t number = sharing.numbers.size();
    sharing.numbers.emplace(expr, number);
    return fmt::format("(${} = {})", number, result);
  }
  const int precedence = infix_of(expr.op()).precedence;
  return precedence != 0 && precedence < outer_precedence ? "(" + result + ")" : result;
}

std::string Printer::operation(const Expr& expr, Sharing& sharing) {
  if (const Infix infix = infix_of(expr.op()); infix.precedence != 0) {
    const std::string left = text(expr.operand(0), infix.precedence, sharing);
    return fmt::format("{} {} {}", left, infix.symbol,
                       text(expr.operand(1), infix.precedence + 1, sharing));
  }
  if (expr.op() == Op::Reduce) {
    const std::string axes = text(reduction_axes(expr));
    return fmt::format("reduce_{}({}: {})", to_string(expr.combiner()), axes,
                       text(expr.operand(0), 0, sharing));
  }
  std::string operands;
  for (const Expr& operand : expr.operands()) append(operands, text(operand, 0, sharing));
  if (expr.op() == Op::Lookup)
    return fmt::format("table_of_{}[{}]", expr.pattern().size(), operands);
  for (const int lane : expr.pattern()) append(operands, std::to_string(lane));
  const std::string lanes = expr.lanes() > 1 ? fmt::format("x{}", expr.lanes()) : "";
  switch (expr.op()) {
    case Op::Load: return fmt::format("{}[{}]{}", name_of(expr.source()), operands, lanes);
    case Op::Cast: return fmt::format("{}({})", to_string(expr.dtype()), operands);
    case Op::Bitcast: return fmt::format("bitcast_{}({})", to_string(expr.dtype()), operands);
    case Op::Broadcast: return fmt::format("{}({})", lanes, operands);
    case Op::Iota: return "iota" + lanes;
    case Op::Horizontal: return fmt::format("lanes_{}({})", to_string(expr.combiner()), operands);
    default: return fmt::format("{}({})", to_string(expr.op()), operands);
  }
}

std::string Printer::text(const std::vector<Axis>& axes) {
  std::string result;
  for (const Axis& axis : axes) {
    const std::string name = name_of_variable(axis.variable);
    append(result, name + " < " + text(axis.extent));
  }
  return result;
}

std::string Printer::list(const std::vector<Value>& values) {
  std::string result;
  for (const Value& value : values) append(result, name_of(value));
  return result;
}

std::string Printer::text(const Primitive& primitive, int indent) {
  const std::string margin(indent, ' ');
  // Names are given in order of printing, so each piece is made in a statement of its own.
  const Overloaded print{
      [&](const Compute& compute) {
        const std::string axes = text(compute.axes);
        return fmt::format("for ({}) {}", axes, text(compute.body));
      },
      [&](const Concat& concat) {
        return fmt::format("concat({}, axis={})", list(concat.pieces), concat.axis);
      },
      [&](const Scatter& scatter) {
        std::string result = "scatter into " + name_of(scatter.base);
        result += " for (" + text(scatter.axes);
        result += ") if " + text(scatter.condition);
        std::string indices;
        for (const Expr& index : scatter.indices) append(indices, text(index));
        result += ": [" + indices + "] ";
        if (scatter.current.has_value()) result += "from " + text(scatter.current) + " ";
        return result + "to " + text(scatter.update);
      },
      [&](const Scan& scan) {
        return fmt::format("scan_{}({}, axis={})", to_string(scan.combiner), name_of(scan.input),
                           scan.axis);
      },
      [&](const ArgSort& sort) {
        return fmt::format("argsort({}, axis={}, descending={})", name_of(sort.input), sort.axis,
                           sort.descending);
      },
      [&](const NonMaxSuppression& nms) {
        return fmt::format("non_max_suppression({})",
                           list({nms.boxes, nms.scores, nms.max_per_class, nms.iou_threshold,
                                 nms.score_threshold}));
      },
      [&](const Require& require) { return "require " + name_of(require.condition); },
      [&](const If& branch) {
        std::string result = "if " + name_of(branch.condition) + " {\n";
        result += text(branch.then_block, indent + 2) + margin + "} else {\n";
        return result + text(branch.else_block, indent + 2) + margin + "}";
      },
      [&](const Loop& loop) {
        const std::string limits = list({loop.trip_count, loop.condition});
        const std::string head = fmt::format("loop({}; at most {}; from {}) {{\n", limits,
                                             loop.max_iterations, list(loop.initial));
        return head + text(loop.body, indent + 2) + margin + "}";
      }};
  return std::visit(print, primitive);
}

std::string Printer::text(const Node& node, int indent) {
  const std::string margin(indent, ' ');
  if (names_ == Names::Original) {
    variables_.clear();
    variable_uses_.clear();
  }
  std::string origins;
  for (const std::string& origin : node.origins) append(origins, origin);
  const bool has_comment = names_ == Names::Original && !origins.empty();
  std::string outputs;
  for (const Value& output : node.outputs) append(outputs, declaration(output));
  return fmt::format("{}{}{} = {}\n", has_comment ? margin + "# " + origins + "\n" : "", margin,
                     outputs, text(node.primitive, indent));
}

std::string Printer::text(const Block& block, int indent) {
  const std::string margin(indent, ' ');
  std::string result;
  for (const Value& parameter : block.parameters) {
    result += margin + "given " + declaration(parameter) + "\n";
  }
  for (const Node& node : block.nodes) result += text(node, indent);
  return result + margin + "return " + list(block.results) + "\n";
}

std::string to_string(const Expr& expr) { return Printer().text(expr); }

std::string to_string(const Graph& graph) { return Printer().text(graph.body); }

}  // namespace ingot
