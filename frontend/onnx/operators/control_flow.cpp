#include <algorithm>
#include <unordered_set>

#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

Results import_if(Call& call, TensorBuilder& b) {
  const file::Graph& then_graph = call.graph("then_branch");
  const file::Graph& else_graph = call.graph("else_branch");
  return branch(
      b, call.scalar(0, Types::Bool), [&] { return call.run(then_graph, {}); },
      [&] { return call.run(else_graph, {}); });
}

/// A body's results are the `carried` values, and then those to stack.
Iteration iteration_of(const Items& results, size_t carried) {
  if (results.size() < carried) {
    refuse("its body returns {} values, but carries {}.", results.size(), carried);
  }
  Iteration iteration = {.carried = part(results, 0, carried)};
  for (const Item& item : part(results, carried)) {
    iteration.stacked.push_back(tensor_in(item, "a scan output"));
  }
  return iteration;
}

Expr condition_in(TensorBuilder& b, const Item& item) {
  const Value& condition = tensor_in(item, "the body's condition");
  if (condition.dtype() != DType::Bool) refuse("the body's condition must be bool.");
  return b.elements(reshape(b, condition, {})).front();
}

/// Whether the condition that a Loop's body returns may depend on the iteration.
bool condition_varies(const file::Graph& body) {
  std::unordered_set<std::string_view> varying;
  for (const Declaration& input : body.inputs) varying.insert(input.name);
  // The condition that an iteration is given is always true.
  varying.erase(body.inputs[1].name);
  const auto varies = [&](const std::string& name) {
    return !name.empty() && varying.contains(name);
  };
  for (const file::Node& node : body.nodes) {
    // A subgraph may read any name around it.
    if (std::ranges::any_of(node.inputs, varies) || !subgraphs_of(node).empty()) {
      varying.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  return varies(body.outputs.front().name);
}

Results import_loop(Call& call, TensorBuilder& b) {
  const file::Graph& graph = call.graph("body");
  if (graph.inputs.size() < 2 || graph.outputs.empty()) refuse("its body lacks the condition.");
  const bool has_condition = call.has_input(1);
  const bool varies = condition_varies(graph);
  if (!call.has_input(0) && !has_condition && !varies) {
    refuse("it has no trip count and no condition, so it never ends.");
  }
  // Some exporters declare these two as vectors of one element.
  const auto argument = [&](size_t position, const Expr& value) {
    const auto& dims = graph.inputs[position].dims;
    return b.filled(dims && dims->size() == 1 ? Shape{1} : Shape(), value);
  };
  const auto body = [&](const Expr& number, const Items& carried) {
    const int64_t before = call.serial_number();
    const Items results =
        call.run(graph, chain({argument(0, number), argument(1, boolean(true))}, carried));
    Iteration iteration = iteration_of(part(results, 1), carried.size());
    iteration.nodes = call.serial_number() - before;
    // Even without a first condition: onnxscript writes `for ... break` that way.
    iteration.goes_on = condition_in(b, results[0]);
    return iteration;
  };
  return repeat(
      b, {.trip_count = call.has_input(0) ? to_index(call.scalar(0, Types::Integer)) : INT64_MAX,
          .condition = has_condition ? call.scalar(1, Types::Bool) : boolean(true),
          .condition_varies = varies,
          .initial = call.items(2),
          .body = body});
}

/// Runs the body over the first dimension of `scanned`. Returns the states, then the stacks.
Items scan(Call& call, TensorBuilder& b, const Items& states, std::vector<Value> scanned) {
  const file::Graph& graph = call.graph("body");
  const Dim length = scanned.front().shape()[0];
  for (Value& x : scanned) x = conform(b, x, replaced(x.shape(), 0, length), "a scan input");
  const auto body = [&](const Expr& step, const Items& carried) {
    Items arguments = carried;
    for (const Value& x : scanned) arguments.emplace_back(take(b, x, 0, step));
    const int64_t before = call.serial_number();
    Iteration iteration = iteration_of(call.run(graph, arguments), carried.size());
    iteration.nodes = call.serial_number() - before;
    return iteration;
  };
  return repeat(b, {.trip_count = length.extent(), .initial = states, .body = body});
}

/// An attribute with one number for each of `count` tensors; zeros by default.
Extents one_each(Call& call, std::string_view name, size_t count) {
  Extents values = call.integers(name, Extents(count, 0));
  if (values.size() != count) refuse("{} must have {} numbers.", name, count);
  return values;
}

/// The inputs from `first` on, as the states and the tensors to scan.
std::pair<Items, std::vector<Value>> scan_inputs(Call& call, int first) {
  const Items all = call.items(first);
  const int64_t count = call.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(all))
    refuse("num_scan_inputs is {}, of {} inputs.", count, all.size());
  std::vector<Value> scanned;
  for (const Item& item : part(all, all.size() - count))
    scanned.push_back(tensor_in(item, "a scan input"));
  return {part(all, 0, all.size() - count), scanned};
}

/// Opset 8 scans along the second dimension, for each element of the first.
Items scan_batches(Call& call, TensorBuilder& b) {
  if (call.has_input(0)) refuse("sequence_lens is not supported. Export with opset 9 or later.");
  const auto inputs = scan_inputs(call, 1);
  const Extents directions = one_each(call, "directions", inputs.second.size());
  expect_least_rank(inputs.second.front(), 2, "a scan input");
  const Dim batch = inputs.second.front().shape()[0];
  const auto body = [&](const Expr& element, const Items&) {
    const auto of_element = [&](const Item& item, int least_rank) {
      const Value& x = tensor_in(item, "an input");
      expect_least_rank(x, least_rank, "an input");
      return take(b, conform(b, x, replaced(x.shape(), 0, batch), "an input"), 0, element);
    };
    Items states;
    for (const Item& state : inputs.first) states.emplace_back(of_element(state, 1));
    std::vector<Value> scanned;
    for (size_t i = 0; i < directions.size(); ++i) {
      const Value x = of_element(inputs.second[i], 2);
      scanned.push_back(directions[i] != 0 ? reverse(b, x, 0) : x);
    }
    return iteration_of(scan(call, b, states, scanned), 0);
  };
  return repeat(b, {.trip_count = batch.extent(), .body = body});
}

Results import_scan(Call& call, TensorBuilder& b) {
  if (call.opset() < 9) return scan_batches(call, b);
  auto [states, scanned] = scan_inputs(call, 0);
  const Extents input_axes = one_each(call, "scan_input_axes", scanned.size());
  const Extents input_directions = one_each(call, "scan_input_directions", scanned.size());
  for (size_t i = 0; i < scanned.size(); ++i) {
    scanned[i] = move_axis(b, scanned[i], normal_axis(input_axes[i], scanned[i].rank()), 0);
    if (input_directions[i] != 0) scanned[i] = reverse(b, scanned[i], 0);
  }
  Items results = scan(call, b, states, scanned);
  const size_t stacks = results.size() - states.size();
  const Extents output_axes = one_each(call, "scan_output_axes", stacks);
  const Extents output_directions = one_each(call, "scan_output_directions", stacks);
  for (size_t i = 0; i < stacks; ++i) {
    auto& y = std::get<Value>(results[states.size() + i]);
    if (output_directions[i] != 0) y = reverse(b, y, 0);
    y = move_axis(b, y, 0, normal_axis(output_axes[i], y.rank()));
  }
  return results;
}

}  // namespace

Operators control_flow_operators() {
  return {
      {"If", 1, import_if,
       "Decided at run time, both branches give tensors of equal type and rank."},
      {"Loop", 1, import_loop, "See [importing.md](importing.md#loops)."},
      {"Scan", 8, import_scan, "Without opset 8's `sequence_lens`."},
  };
}

}  // namespace ingot
