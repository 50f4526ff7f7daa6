#include "codegen/cuda/expression_printer.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "codegen/cuda/operations.h"
#include "graph/ir/traverse.h"
#include "support/error.h"

namespace ingot::cuda {
namespace {

// No access is wider, in elements.
constexpr int64_t kWidest = 16;

std::string type_of(const Expr& expr) {
  if (expr.lanes() == 1) return register_type(expr);
  INGOT_CHECK(std::has_single_bit(static_cast<unsigned>(expr.lanes())));
  return fmt::format("Vec<{}, {}>", storage_type(expr.dtype()), expr.lanes());
}

// Storing a half type rounds anyway.
Expr without_rounding(const Expr& value) {
  return value.op() == Op::Cast && is_half(value.dtype()) ? cast(DType::Float32, value.operand(0))
                                                          : value;
}

// One lane of a vector, as a scalar expression.
Expr extract_lane(const Expr& expr, int lane, Substitution& done) {
  if (expr.lanes() == 1) return expr;
  if (const auto found = done.find(expr); found != done.end()) return found->second;
  if (expr.op() == Op::Broadcast) return expr.operand(0);
  if (expr.op() == Op::Iota) return lane;
  if (expr.op() == Op::Var) return shuffle(expr, expr, {lane});
  if (expr.op() == Op::Shuffle)
    return shuffle(expr.operand(0), expr.operand(1), {expr.pattern()[lane]});
  std::vector<Expr> operands;
  for (const Expr& operand : expr.operands()) operands.push_back(extract_lane(operand, lane, done));
  if (expr.op() != Op::Load) return done[expr] = with_operands(expr, std::move(operands));
  return expr.source()({operands[0] + (expr.operand(0).lanes() == 1 ? lane : 0)});
}

}  // namespace

std::string Lines::nested(const std::function<void()>& body) {
  std::string outer = std::exchange(text_, "");
  ++depth_;
  body();
  --depth_;
  return std::exchange(text_, std::move(outer));
}

void Lines::add_block(const std::string& head, const std::string& lines,
                      const std::string& else_lines) {
  add(head + " {");
  text_ += lines;
  if (!else_lines.empty()) add("} else {");
  text_ += else_lines;
  add("}");
}

std::string ExpressionPrinter::new_name(const std::string& base) {
  std::string name = base;
  std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
  return fmt::format("{}_{}", name, name_counts_[name]++);
}

std::string ExpressionPrinter::add_buffer(const Value& buffer, bool is_aligned) {
  const bool is_taken = std::any_of(buffers_.begin(), buffers_.end(), [&](const auto& other) {
    return other.second.name == buffer.name();
  });
  return (buffers_[buffer] = {is_taken ? new_name(buffer.name()) : buffer.name(), is_aligned}).name;
}

std::string ExpressionPrinter::declare(const Expr& variable, const Expr& value) {
  if (value.has_value()) factors_[variable] = known_factor(value);
  return type_of(variable) + " " + (variables_[variable] = new_name(variable.name()));
}

// The largest power of two, up to kWidest, that is known to divide `index`.
int64_t ExpressionPrinter::known_factor(const Expr& index) const {
  std::unordered_map<Expr, int64_t> known;
  const auto factor_of = [&](const Expr& part) -> int64_t {
    if (part.dtype() != DType::Int64 || part.lanes() > 1) return 1;
    const auto of = [&](size_t operand) { return known.at(part.operand(operand)); };
    switch (part.op()) {
      case Op::Const: return std::gcd(part.constant().bits() % kWidest, kWidest);
      case Op::Var: return factors_.contains(part) ? factors_.at(part) : 1;
      case Op::Mul: return std::min(of(0) * of(1), kWidest);
      case Op::Add:
      case Op::Min:
      case Op::Max:
      case Op::FloorMod: return std::min(of(0), of(1));
      default: return 1;
    }
  };
  if (index.dtype() != DType::Int64) return 1;
  for_each_subexpression(index, [&](const Expr& part) { known.emplace(part, factor_of(part)); });
  return known.at(index);
}

bool ExpressionPrinter::is_aligned(const Value& buffer, const Expr& index, int lanes) const {
  const int64_t alignment = std::min<int64_t>(lanes, 16 / size_of(buffer.dtype()));
  return lanes > 1 && index.lanes() == 1 && buffers_.at(buffer).is_aligned &&
         known_factor(index) % alignment == 0;
}

void ExpressionPrinter::count_uses(const Expr& expr) {
  if (++uses_[expr] > 1) return;
  for (const Expr& operand : expr.operands()) {
    count_uses(operand);
    // Every lane reads it.
    const bool is_spread = operand.lanes() < expr.lanes() && expr.op() == Op::Broadcast;
    if (is_spread && operand.op() != Op::Shuffle) ++uses_[operand];
  }
}

void ExpressionPrinter::start_statement(const std::vector<Expr>& roots) {
  uses_.clear();
  printed_.clear();
  for (const Expr& root : roots) count_uses(root);
}

std::string ExpressionPrinter::print(const Expr& expr) {
  start_statement({expr});
  return bare(whole(expr));
}

void ExpressionPrinter::store(const Value& buffer, const Expr& index, const Expr& value) {
  start_statement({index, value});
  const auto add = [&](const std::string& at, const std::string& text) {
    lines_.add(call_text("store", {name_of(buffer), at, text}) + ";");
  };
  if (is_aligned(buffer, index, value.lanes())) {
    const std::string text = whole(value);
    add(lane(index, 0), text);
    return;
  }
  if (index.lanes() < value.lanes()) ++uses_[index];
  for (int i = 0; i < value.lanes(); ++i) {
    std::string text = lane(without_rounding(value), i);
    if (is_half(value.dtype())) text = call_text(storage_type(value.dtype()), {text});
    add(index.lanes() > 1 || i == 0 ? lane(index, i) : fmt::format("{} + {}", lane(index, 0), i),
        text);
  }
}

void ExpressionPrinter::start_copy(const Expr& place, const Expr& value) {
  const auto scalar = [](const Expr& x) { return x.op() == Op::Broadcast ? x.operand(0) : x; };
  Expr exists = boolean(true);
  Expr load = value;
  while (load.op() == Op::Guard && scalar(load.operand(0)).lanes() == 1 &&
         scalar(load.operand(2)) == literal(load.dtype(), 0)) {
    exists = exists & scalar(load.operand(0));
    load = Expr(load.operand(1));
  }
  // The address and the conditions are all worked out, so they must not read memory.
  const bool is_plain = load.op() == Op::Load && load.lanes() * size_of(load.dtype()) == 16 &&
                        find_all(load, Op::Load).size() == 1 &&
                        find_all(exists, Op::Load).empty() &&
                        find_all(load, Op::CheckedIndex).empty();
  if (!is_plain || !is_aligned(load.source(), load.operand(0), load.lanes()) ||
      !is_aligned(place.source(), place.operand(0), load.lanes())) {
    return store(place.source(), place.operand(0), value);
  }
  start_statement({place.operand(0), load.operand(0), exists});
  lines_.add(
      call_text("start_copy", {name_of(place.source()), lane(place.operand(0), 0),
                               name_of(load.source()), lane(load.operand(0), 0), lane(exists, 0)}) +
      ";");
}

ExpressionPrinter::Printed ExpressionPrinter::lanes_of(const std::string& name, const Expr& like) {
  if (like.lanes() == 1) return {{name}};
  Printed printed{{}, name};
  for (int i = 0; i < like.lanes(); ++i) {
    printed.lanes.push_back(like.dtype() == DType::Float16 ? fmt::format("{}.at({})", name, i)
                            : like.dtype() == DType::BFloat16
                                ? fmt::format("float({}.v[{}])", name, i)
                                : fmt::format("{}.v[{}]", name, i));
  }
  return printed;
}

std::string ExpressionPrinter::whole(const Expr& expr) {
  if (expr.lanes() == 1) return lane(expr, 0);
  if (expr.op() == Op::Broadcast && expr.operand(0) == literal(expr.dtype(), 0)) {
    return type_of(expr) + "{}";
  }
  const Expr value = without_rounding(expr);
  const Printed printed = emit(value);
  if (value == expr && !printed.whole.empty()) return printed.whole;
  return call_text(
      expr.dtype() == DType::Float16 ? "halves" : "vec<" + storage_type(expr.dtype()) + ">",
      printed.lanes);
}

ExpressionPrinter::Printed ExpressionPrinter::emit(const Expr& expr) {
  if (const auto found = printed_.find(expr); found != printed_.end()) return found->second;
  Printed printed = emit_operation(expr);
  const bool is_trivial = expr.operands().empty() || expr.op() == Op::Broadcast;
  if (uses_[expr] > 1 && !is_trivial && printed.whole.empty()) {
    for (std::string& text : printed.lanes) {
      const std::string name = new_name("t");
      lines_.add(fmt::format("const {} {} = {};", register_type(expr), name, bare(text)));
      text = name;
    }
  }
  return printed_[expr] = printed;
}

ExpressionPrinter::Printed ExpressionPrinter::emit_operation(const Expr& expr) {
  switch (expr.op()) {
    case Op::Const: return {{literal_text(expr.constant())}};
    case Op::Size:
    case Op::Var: return lanes_of(name_of(expr), expr);
    case Op::Load: return emit_load(expr);
    case Op::Guard: return emit_guard(expr);
    case Op::Horizontal: return emit_horizontal(expr);
    default: break;
  }
  Printed result;
  for (int i = 0; i < expr.lanes(); ++i) {
    if (expr.op() == Op::Iota) {
      result.lanes.push_back(std::to_string(i));
    } else if (expr.op() == Op::Broadcast) {
      result.lanes.push_back(lane(expr.operand(0), 0));
    } else if (expr.op() == Op::Shuffle) {
      const int width = expr.operand(0).lanes();
      const std::string text =
          lane(expr.operand(expr.pattern()[i] / width), expr.pattern()[i] % width);
      result.lanes.push_back(expr.dtype() == DType::Int64 ? call_text("i64", {text}) : text);
    } else {
      std::vector<std::string> operands;
      for (const Expr& operand : expr.operands()) operands.push_back(lane(operand, i));
      result.lanes.push_back(operation_text(expr, operands));
    }
  }
  return result;
}

ExpressionPrinter::Printed ExpressionPrinter::emit_load(const Expr& load) {
  const std::string& buffer = name_of(load.source());
  const Expr& index = load.operand(0);
  if (is_aligned(load.source(), index, load.lanes())) {
    const std::string text =
        call_text(fmt::format("load<{}>", load.lanes()), {buffer, lane(index, 0)});
    const std::string name = new_name("t");
    lines_.add(fmt::format("const auto {} = {};", name, text));
    return lanes_of(name, load);
  }
  if (index.lanes() < load.lanes()) ++uses_[index];
  Printed result;
  for (int i = 0; i < load.lanes(); ++i) {
    const std::string at =
        index.lanes() > 1 || i == 0 ? lane(index, i) : fmt::format("{} + {}", lane(index, 0), i);
    const std::string text = call_text("load", {buffer, at});
    result.lanes.push_back(is_half(load.dtype()) ? call_text("float", {text}) : text);
  }
  return result;
}

ExpressionPrinter::Printed ExpressionPrinter::emit_guard(const Expr& guard) {
  const Expr& condition = guard.operand(0);
  if (condition.lanes() > 1 && condition.op() != Op::Broadcast) {
    Printed result;
    for (int i = 0; i < guard.lanes(); ++i) {
      Substitution done;
      const Expr scalar = extract_lane(guard, i, done);
      count_uses(scalar);
      const std::string text = lane(scalar, 0);
      result.lanes.push_back(guard.dtype() == DType::Int64 ? call_text(register_type(guard), {text})
                                                           : text);
    }
    return result;
  }

  const std::string test = lane(condition.lanes() > 1 ? condition.operand(0) : condition, 0);
  const auto before = printed_;
  std::vector<std::string> values;
  std::vector<std::string> needs;
  for (const size_t side : {1, 2}) {
    needs.push_back(lines_.nested([&] { values.push_back(whole(guard.operand(side))); }));
    printed_ = before;
  }
  if (guard.lanes() == 1 && needs[0].empty() && needs[1].empty()) {
    return {{fmt::format("({} ? {} : {})", test, values[0], values[1])}};
  }
  const std::string name = new_name("t");
  for (const size_t side : {0, 1}) {
    needs[side] += lines_.nested([&] { lines_.add(name + " = " + bare(values[side]) + ";"); });
  }
  lines_.add(type_of(guard) + " " + name + ";");
  lines_.add_block("if (" + bare(test) + ")", needs[0], needs[1]);
  return lanes_of(name, guard);
}

ExpressionPrinter::Printed ExpressionPrinter::emit_horizontal(const Expr& expr) {
  const Expr any = variable("lane", expr.dtype());
  const Expr step(ExprNode{.op = expr.combiner(), .dtype = expr.dtype(), .operands = {any, any}});
  std::string text = lane(expr.operand(0), 0);
  for (int i = 1; i < expr.operand(0).lanes(); ++i) {
    text = operation_text(step, {text, lane(expr.operand(0), i)});
  }
  return {{text}};
}

}  // namespace ingot::cuda
