#include "graph/tasks/task.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "graph/analysis/inlining.h"
#include "graph/analysis/iteration_space.h"
#include "graph/ir/printer.h"
#include "graph/ir/traverse.h"
#include "support/error.h"
#include "support/hash.h"

namespace ingot {
namespace {

std::string describe(const Task& task, Printer::Names names) {
  Printer printer(names);
  std::string text;
  const auto declare = [&](std::string_view role, const Value& value) {
    text += fmt::format("{} {} strides ", role, printer.declaration(value));
    for (int d = 0; d < value.rank(); ++d) {
      const Expr stride = value.extents()[d] <= 1 ? Expr(0) : task.strides.at(value)[d];
      text += d > 0 ? "x" : "";
      text += stride.has_symbols() ? "(" + printer.text(stride) + ")" : printer.text(stride);
    }
    if (value.rank() == 0) text += to_string(Extents());
    if (task.offsets.contains(value)) text += " after " + printer.text(task.offsets.at(value));
    text += "\n";
  };
  for (const Value& input : task.inputs) declare("in", input);
  for (const Value& output : task.outputs()) declare("out", output);
  for (const Value& value : task.unaligned) text += "unaligned " + printer.name_of(value) + "\n";
  if (task.needs_direct_sums) text += "direct sums\n";
  if (task.has_tied_weights) text += "tied weights\n";
  for (const Node& stage : task.stages) text += printer.text(stage);
  return text;
}

// Operations on data, as opposed to on indices, outside any reduction.
int64_t count_operations(const Expr& expr, std::unordered_set<Expr>& seen) {
  if (expr.op() == Op::Load || expr.op() == Op::Reduce || !seen.insert(expr).second) return 0;
  const bool is_arithmetic = (is_unary(expr.op()) || is_binary(expr.op())) &&
                             expr.dtype() != DType::Int64 && expr.dtype() != DType::Bool;
  int64_t count = is_arithmetic ? 1 : 0;
  for (const Expr& operand : expr.operands()) count += count_operations(operand, seen);
  return count;
}

}  // namespace

Task make_task(std::vector<Node> stages, Structure structure) {
  Task task{std::move(stages), std::move(structure)};
  std::unordered_set<Value> seen;
  for (const Node& stage : task.stages) {
    for (const Value& input : inputs_of(stage)) {
      if (seen.insert(input).second) task.inputs.push_back(input);
    }
    seen.insert(stage.outputs.begin(), stage.outputs.end());
  }
  for (const auto* values : {&std::as_const(task.inputs), &task.outputs()}) {
    for (const Value& value : *values) task.strides[value] = dense_strides(sizes_of(value.shape()));
  }
  return task;
}

Task make_task(const Node& node) { return make_task({node}, structure_of(node)); }

Task merge_tasks(const Task& first, const Task& second, Structure structure) {
  std::vector<Node> stages = first.stages;
  for (const Node& stage : second.stages) {
    const auto is_same = [&](const Node& other) { return other.output() == stage.output(); };
    if (std::none_of(stages.begin(), stages.end(), is_same)) stages.push_back(stage);
  }
  Task task = make_task(std::move(stages), std::move(structure));
  for (auto& [value, strides] : task.strides) {
    const Task& owner = second.strides.contains(value) ? second : first;
    strides = owner.strides.at(value);
    if (owner.offsets.contains(value)) task.offsets[value] = owner.offsets.at(value);
  }
  add_symbols_to_inputs(task);
  task.needs_direct_sums = first.needs_direct_sums || second.needs_direct_sums;
  return task;
}

std::vector<Expr> symbols_of(const Task& task) {
  std::vector<Expr> symbols;
  const auto add = [&](const std::vector<Expr>& more) {
    for (const Expr& symbol : more) {
      if (std::ranges::count(symbols, symbol) == 0) symbols.push_back(symbol);
    }
  };
  for (const Node& stage : task.stages) add(symbols_of(stage));
  for (const auto* values : {&task.inputs, &task.outputs()}) {
    for (const Value& value : *values) {
      for (const Expr& stride : task.strides.at(value)) add(symbols_in(stride));
      add(symbols_in(task.offset_of(value)));
    }
  }
  return symbols;
}

void add_symbols_to_inputs(Task& task) {
  for (const Expr& symbol : symbols_of(task)) {
    if (task.strides.try_emplace(symbol.source()).second) task.inputs.push_back(symbol.source());
  }
}

Task replace_inputs(Task task, const std::function<Value(const Value&)>& replace) {
  std::unordered_map<Value, Value> replacements;
  std::unordered_map<Value, Indices> strides;
  for (const Value& output : task.outputs()) strides[output] = task.strides.at(output);
  for (Value& input : task.inputs) {
    const Value& replacement = replacements[input] = replace(input);
    strides[replacement] = task.strides.at(input);
    input = replacement;
  }
  task.strides = std::move(strides);
  const auto look_up = [&](const Value& value) {
    const auto found = replacements.find(value);
    return found != replacements.end() ? found->second : value;
  };
  for (Node& stage : task.stages) stage = replace_inputs(std::move(stage), look_up);
  task.structure = replace_inputs(std::move(task.structure), look_up);
  return task;
}

std::string key_of(const Task& task) {
  return fingerprint(describe(task, Printer::Names::Canonical));
}

Expr flop_of(const Task& task) {
  const auto points_of = [](const std::vector<Axis>& axes) {
    const Expr points = product_of(sizes_of(axes));
    return points.is_size() ? points : Expr(count_points(axes));
  };
  Expr flop = 0;
  for (const Node& stage : task.stages) {
    const auto* compute = stage.as<Compute>();
    // Decoding weights is the kernel's choice, and no part of the model's work.
    if (compute == nullptr || (task.decodes_weights && &stage == &task.stages.front())) continue;
    std::unordered_set<Expr> seen;
    Expr per_element = count_operations(compute->body, seen);
    if (const Expr reduction = reduction_of(*compute); reduction.has_value()) {
      per_element = per_element + points_of(reduction_axes(reduction)) *
                                      (1 + count_operations(reduction.operand(0), seen));
    }
    flop = flop + per_element * points_of(compute->axes);
  }
  return flop;
}

std::vector<std::string> origins_of(const Task& task) {
  std::vector<std::string> origins;
  for (auto stage = task.stages.rbegin(); stage != task.stages.rend(); ++stage) {
    merge_origins(origins, stage->origins);
  }
  return origins;
}

const Miss* miss_of(const Task& task) {
  if (const auto* loops = std::get_if<Loops>(&task.structure)) return &loops->miss;
  const auto* rows = std::get_if<Rows>(&task.structure);
  return rows != nullptr && rows->miss.is_costly ? &rows->miss : nullptr;
}

std::string summarize(const Task& task) {
  const Node& last = task.stages.back();
  const std::string shape = to_string(task.outputs().back().shape());
  if (last.as<Scatter>() != nullptr) return "scatter " + shape;
  if (last.as<Scan>() != nullptr) return "scan " + shape;
  if (last.as<ArgSort>() != nullptr) return "sort " + shape;
  const auto* compute = last.as<Compute>();
  if (compute == nullptr) return "suppression " + shape;

  const Expr reduction = reduction_of(*compute);
  const std::string over =
      reduction.has_value() ? " over " + to_string(shape_of(reduction_axes(reduction))) : "";
  if (task.is<Attention>()) return "attention " + shape + over;
  if (const auto* chain = std::get_if<Chain>(&task.structure))
    return fmt::format("chain of {} to {}", chain->links.size(), shape);
  if (task.is<SideBySide>())
    return fmt::format("{} side by side, the last {}", task.outputs().size(), shape + over);
  if (task.is<Contraction>()) return "contraction " + shape + over;
  if (task.is<Window>()) return "window " + shape + over;
  if (task.stages.size() > 1) return fmt::format("rows {} in {} stages", shape, task.stages.size());
  return (reduction.has_value() ? "reduction " : "map ") + shape + over;
}

std::string to_string(const Task& task) { return describe(task, Printer::Names::Original); }

}  // namespace ingot
