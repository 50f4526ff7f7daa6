#include "graph/tasks/lowering.h"

#include <algorithm>
#include <unordered_set>

#include "graph/tasks/concat_placement.h"
#include "graph/tasks/layout.h"
#include "graph/tasks/partition.h"
#include "graph/tasks/states.h"

namespace ingot {
namespace {

using Body = std::vector<Instruction>;

Value twin_of(const Value& value) { return {value.name() + "'", value.dtype(), value.shape()}; }

const Node* producer_of(const Value& value, const Block& block) {
  const auto node = std::ranges::find_if(block.nodes, [&](const Node& candidate) {
    return std::ranges::count(candidate.outputs, value) > 0;
  });
  return node != block.nodes.end() ? &*node : nullptr;
}

// What `node` copies, each element to the same indices. No value if it does anything else.
Value copied_by(const Node& node) {
  const auto* compute = node.as<Compute>();
  const bool copies = compute != nullptr && compute->body.op() == Op::Load &&
                      compute->body.operands() == indices_of(compute->axes);
  return copies ? compute->body.source() : Value();
}

// If `value` is `state` with more rows behind it: `value` and what it is a copy of, down to that
// concatenation. Otherwise none.
std::vector<Value> trace_extension(const Value& value, const Value& state, const Block& block) {
  const Node* node = producer_of(value, block);
  if (node == nullptr || std::ranges::count(block.results, value) > 1) return {};
  if (const auto* concat = node->as<Concat>())
    return concat->pieces[0] == state ? std::vector{value} : std::vector<Value>();

  std::vector<Value> path;
  if (const auto* branch = node->as<If>()) {
    // The other branch may start the state afresh. It then overwrites it, so nothing that can fail
    // may come later.
    if (!std::all_of(node + 1, block.nodes.data() + block.nodes.size(),
                     [](const Node& later) { return static_cast<bool>(copied_by(later)); })) {
      return {};
    }
    const auto position = std::ranges::find(node->outputs, value) - node->outputs.begin();
    for (const Block* inner : {&branch->then_block, &branch->else_block}) {
      if (path.empty()) path = trace_extension(inner->results[position], state, *inner);
    }
  } else if (const Value source = copied_by(*node); source && source.extents() == value.extents()) {
    path = trace_extension(source, state, block);
  }
  if (!path.empty()) path.push_back(value);
  return path;
}

class Lowering {
 public:
  explicit Lowering(const std::function<bool()>& keeps_planes) : keeps_planes_(keeps_planes) {}

  Program run(const Graph& graph) {
    program_.inputs = graph.body.parameters;
    program_.input_names = graph.input_names;
    program_.output_names = graph.output_names;
    program_.metadata = graph.metadata;
    program_.seed = graph.seed;
    if (graph.seed) place(graph.seed);
    find_row_major_values(graph.body);
    place_growing_states(graph);
    for (const Value& input : program_.inputs) place(input);
    for (const RangedDimension& dimension : ranged_dimensions(program_.inputs)) {
      place(dimension.symbol.source());
    }
    program_.body = lower(graph.body);

    std::unordered_set<Value> taken(program_.inputs.begin(), program_.inputs.end());
    for (const Value& result : graph.body.results) {
      const bool is_own = !result.is_constant() && taken.insert(result).second;
      program_.outputs.push_back(is_own ? result : twin_of(result));
      place(program_.outputs.back());
      if (!is_own) copy(program_.body, result, program_.outputs.back());
    }
    return std::move(program_);
  }

 private:
  // What crosses the edge of a block is copied as plain bytes, or is the user's.
  void find_row_major_values(const Block& block) {
    row_major_.insert(block.results.begin(), block.results.end());
    for (const Node& node : block.nodes) {
      if (const auto* loop = node.as<Loop>()) {
        row_major_.insert(loop->initial.begin(), loop->initial.end());
      }
      for (const Block* inner : blocks_of(node)) find_row_major_values(*inner);
    }
  }

  void find_planar_values(const std::vector<NodeGroup>& groups) {
    constexpr int64_t kFewChannels = 8;
    for (const NodeGroup& group : groups) {
      const TiledReduction* anchor = anchor_of(group.structure);
      if (anchor == nullptr || anchor->column.bound() >= kFewChannels) continue;
      const Value& output = group.stages.back().output();
      if (!row_major_.contains(output) &&
          layout_of_anchor(*anchor, output) != strides_in({}, output) && keeps_planes_()) {
        row_major_.insert(output);
      }
    }
  }

  // A state that a Concat extends lies at the start of that result, whose strides are those of its
  // bounds. So it stays where it is from one run to the next.
  void place_growing_states(const Graph& graph) {
    const Block& body = graph.body;
    for (auto back = static_cast<ptrdiff_t>(count_states(graph.metadata)); back > 0; --back) {
      const Value& before = body.parameters.end()[-back];
      const Value& after = body.results.end()[-back];
      const Placement place{after, 0, as_sizes(row_major_strides(after.extents()))};
      for (const Value& value : trace_extension(after, before, body)) {
        program_.placements.insert({{before, place}, {value, place}});
        extensions_.emplace(value, after);
      }
    }
  }

  bool are_one_state(const Value& a, const Value& b) const {
    return extensions_.contains(a) && extensions_.contains(b) &&
           extensions_.at(a) == extensions_.at(b);
  }

  // Gives a buffer of its own to a value that has no place yet.
  Placement place(const Value& value) {
    const Placement own{value, 0, strides_in(layouts_, value)};
    return value.is_constant() ? own : program_.placements.try_emplace(value, own).first->second;
  }

  void copy(Body& body, const Value& from, const Value& to, const Value& slot = {}) {
    place(from);
    place(to);
    if (from == to || to.count() == 0 || are_one_state(from, to)) return;
    if (from.is_static() && !extensions_.contains(to)) {
      body.push_back({Copy{from, to, slot}});
    } else {
      lower_task(copy_of(from, to, {}), body);
    }
  }

  Body lower(const Block& block) {
    std::vector<NodeGroup> groups = partition(block);
    find_planar_values(groups);
    choose_layouts(groups, row_major_, layouts_);
    place_concat_pieces(groups, layouts_, row_major_, program_.placements);
    Body body;
    for (NodeGroup& group : groups) {
      const Node& last = group.stages.back();
      if (const auto* branch = last.as<If>()) {
        body.push_back({Branch{branch->condition, lower_branch(branch->then_block, last.outputs),
                               lower_branch(branch->else_block, last.outputs)}});
      } else if (const auto* loop = last.as<Loop>()) {
        lower_loop(*loop, last, body);
      } else if (const auto* require = last.as<Require>()) {
        body.push_back({Check{*require, last.origins}});
      } else if (const Value source = copied_by(last);
                 !source || !are_one_state(source, last.output())) {
        lower_task(std::move(group), body);
      }
    }
    return body;
  }

  void lower_task(NodeGroup group, Body& body) {
    Task task = make_task(std::move(group.stages), std::move(group.structure));
    for (auto& [value, strides] : task.strides) {
      const Placement placement = place(value);
      strides = placement.strides;
      if (placement.offset.has_symbols()) task.offsets[value] = placement.offset;
    }
    add_symbols_to_inputs(task);
    if (std::any_of(task.outputs().begin(), task.outputs().end(),
                    [](const Value& output) { return output.count() > 0; })) {
      body.push_back({std::move(task)});
    }
  }

  Body lower_branch(const Block& block, const std::vector<Value>& outputs) {
    Body body = lower(block);
    for (size_t i = 0; i < outputs.size(); ++i) copy(body, block.results[i], outputs[i]);
    return body;
  }

  void lower_loop(const Loop& loop, const Node& node, Body& outer) {
    const std::vector<Value>& parameters = loop.body.parameters;
    const Value& counter = parameters[0];
    // The condition is carried like the other values, in the counter's position among the results.
    std::vector<Value> carried = parameters;
    carried[0] = twin_of(loop.condition);
    place(counter);
    copy(outer, loop.condition, carried[0]);
    for (size_t i = 1; i < carried.size(); ++i) copy(outer, loop.initial[i - 1], carried[i]);

    Body body = lower(loop.body);
    std::vector<Value> next = loop.body.results;
    for (size_t i = carried.size(); i < next.size(); ++i) {
      copy(body, next[i], node.outputs[i], counter);
    }
    // A value that moves to another position must be saved before its own is overwritten.
    for (size_t i = 0; i < carried.size(); ++i) {
      if (next[i] != carried[i] && std::count(carried.begin(), carried.end(), next[i]) > 0) {
        const Value saved = twin_of(next[i]);
        copy(body, next[i], saved);
        next[i] = saved;
      }
    }
    for (size_t i = 0; i < carried.size(); ++i) copy(body, next[i], carried[i]);

    outer.push_back({Repeat{counter, loop.trip_count, carried[0], loop.max_iterations,
                            std::move(body), node.origins}});
    for (size_t i = 0; i < parameters.size(); ++i) copy(outer, parameters[i], node.outputs[i]);
  }

  const std::function<bool()>& keeps_planes_;
  Program program_;
  Layouts layouts_;
  std::unordered_set<Value> row_major_;
  /// The values that lie where a growing state does, each with that state's output.
  std::unordered_map<Value, Value> extensions_;
};

}  // namespace

Program lower_to_program(const Graph& graph, const std::function<bool()>& keeps_planes) {
  return Lowering(keeps_planes).run(graph);
}

}  // namespace ingot
