#include <algorithm>
#include <ranges>

#include "graph/analysis/inlining.h"
#include "graph/analysis/iteration_space.h"
#include "graph/analysis/patterns.h"
#include "graph/analysis/uses.h"
#include "graph/ir/traverse.h"
#include "graph/passes/passes.h"

namespace ingot {
namespace {

// Keeps kernels, and the depth of recursion over them, bounded however long a chain is.
constexpr int kLargestBody = 256;

int size_of(const Expr& expr) {
  int size = 0;
  for_each_subexpression(expr, [&](const Expr&) { ++size; });
  return size;
}

// Inlines the node at `from` into the Compute at `to`, unless that would be unsound or too large.
bool try_inline(Block& block, Uses& uses, size_t from, size_t to) {
  const Node& producer = block.nodes[from];
  Node& reader = block.nodes[to];
  auto* compute = std::get_if<Compute>(&reader.primitive);
  if (compute == nullptr) return false;
  const std::vector<Expr> loads = loads_of(compute->body, producer.output());
  // A definition may ignore an index, and would take that index's check with it. Or it may use the
  // index under a Guard, where no reduction can be.
  const auto must_stay = [](const Expr& load) {
    return !find_all(load, Op::CheckedIndex).empty() || !find_all(load, Op::Reduce).empty();
  };
  if (loads.empty() || std::any_of(loads.begin(), loads.end(), must_stay)) return false;
  const Expr body = inline_into(compute->body, producer);
  if (size_of(body) > kLargestBody) return false;

  uses.forget(to, reader);
  compute->body = body;
  merge_origins(reader.origins, producer.origins);
  uses.record(to, reader);
  if (uses.readers(producer.output()).empty() && !uses.is_pinned(producer.output())) {
    uses.forget(from, producer);
  }
  return true;
}

// Whether `reader` takes each element of `value` exactly once, at the point with the same indices
// in some order.
bool reads_one_to_one(const Compute& reader, const Value& value) {
  const std::vector<Expr> loads = loads_of(reader.body, value);
  if (loads.size() != 1 || count_points(reader.axes) != value.count()) return false;
  const Indices& index = loads[0].operands();
  return std::all_of(reader.axes.begin(), reader.axes.end(), [&](const Axis& axis) {
    const auto found = std::find(index.begin(), index.end(), axis.variable);
    return axis.extent == Expr(1) ||
           (found != index.end() && value.shape()[found - index.begin()].extent() == axis.extent);
  });
}

bool is_under_guard(const Expr& body, const Value& value) {
  const std::vector<Expr> guards = find_all(body, Op::Guard);
  return std::any_of(guards.begin(), guards.end(),
                     [&](const Expr& guard) { return !loads_of(guard, value).empty(); });
}

// Tries each node, last first, with its only reader. So a value with several readers is taken in
// once those have been joined, as x is in x * sigmoid(x).
void inline_into_sole_readers(Block& block,
                              const std::function<bool(const Node&, const Node&)>& should) {
  Uses uses(block);
  for (size_t i = block.nodes.size(); i-- > 0;) {
    const Node& node = block.nodes[i];
    if (node.as<Compute>() == nullptr) continue;
    const auto reader = uses.sole_reader(node.output());
    if (reader && block.nodes[*reader].as<Compute>() != nullptr &&
        should(node, block.nodes[*reader])) {
      try_inline(block, uses, i, *reader);
    }
  }
  remove_dead_nodes(block);
}

// Whether the reduction in `reader` loads `value` and needs that to stay a plain load.
bool is_anchor_operand(const Node& reader, const Value& value) {
  const auto* compute = reader.as<Compute>();
  const Expr reduction = compute != nullptr ? reduction_of(*compute) : Expr();
  return reduction.has_value() && !loads_of(reduction, value).empty() &&
         !std::holds_alternative<Miss>(match_anchor(*compute));
}

// Repeating the arithmetic of a tensor this small takes a GPU less time than a launch.
bool is_small(const Value& value) { return value.is_static() && value.count() <= 1 << 20; }

// Whether a piece would take a launch that a formula for the whole saves.
bool costs_launches(const Block& block, const Uses& uses, const Node& node) {
  int64_t maps = 0;
  int64_t views = 0;
  const std::vector<Value>& pieces = node.as<Concat>()->pieces;
  for (const Value& piece : pieces) {
    const auto producer = std::ranges::find_if(
        block.nodes, [&](const Node& other) { return is_map(other) && other.output() == piece; });
    if (producer != block.nodes.end()) ++(is_view(*producer) ? views : maps);
  }
  // Several views may be the parts of one tensor, which is then written in place.
  return maps == std::ssize(pieces) || (views == 1 && uses.sole_reader(node.output()));
}

Compute formula_of(const Concat& concat, const Value& whole) {
  const std::vector<Axis> axes = make_axes("i", whole.shape());
  const Expr along = axes[concat.axis].index();
  Expr body;
  int64_t end = whole.extents()[concat.axis];
  for (const Value& piece : concat.pieces | std::views::reverse) {
    const int64_t start = end - piece.extents()[concat.axis];
    if (start == end) continue;
    Indices at = indices_of(axes);
    at[concat.axis] = along - start;
    body = body.has_value() ? guard(lt(along, end), piece(at), body) : piece(at);
    end = start;
  }
  return {axes, body};
}

}  // namespace

void inline_views(Block& block) {
  Uses uses(block);
  for (size_t i = 0; i < block.nodes.size(); ++i) {
    if (!is_view(block.nodes[i])) continue;
    const Value view = block.nodes[i].output();
    for (const size_t reader : std::set(uses.readers(view))) {
      if (!is_anchor_operand(block.nodes[reader], view)) try_inline(block, uses, i, reader);
    }
  }
  remove_dead_nodes(block);
}

void fuse_epilogues(Block& block) {
  const auto is_elementwise_reader = [](const Node& node, const Node& reader) {
    return is_map(reader) && reads_one_to_one(*reader.as<Compute>(), node.output());
  };
  inline_into_sole_readers(block, [&](const Node& node, const Node& reader) {
    return is_map(node) && is_elementwise_reader(node, reader);
  });
  inline_into_sole_readers(block, [&](const Node& node, const Node& reader) {
    return !is_map(node) && is_elementwise_reader(node, reader) &&
           !is_under_guard(reader.as<Compute>()->body, node.output());
  });
}

void inline_maps(Block& block) {
  inline_into_sole_readers(block, [](const Node& node, const Node& reader) {
    const Value& value = node.output();
    if (!is_map(node) || is_anchor_operand(reader, value)) return false;
    const Compute& compute = *reader.as<Compute>();
    int64_t reads = count_points(compute.axes) * std::ssize(loads_of(compute.body, value));
    const Expr reduction = reduction_of(compute);
    if (reduction.has_value() && !loads_of(reduction, value).empty()) {
      reads *= count_points(reduction_axes(reduction));
    }
    return reads <= value.count();
  });
}

void merge_small_maps(Block& block) {
  constexpr size_t kMostPieces = 4;
  const Uses before(block);
  for (Node& node : block.nodes) {
    const auto* concat = node.as<Concat>();
    if (concat != nullptr && concat->pieces.size() <= kMostPieces && is_small(node.output()) &&
        node.output().count() > 0 && costs_launches(block, before, node)) {
      node.primitive = formula_of(*concat, node.output());
    }
  }
  Uses uses(block);
  for (size_t i = block.nodes.size(); i-- > 0;) {
    if (!is_map(block.nodes[i])) continue;
    const Value value = block.nodes[i].output();
    const std::set<size_t> readers = uses.readers(value);
    const auto takes_it = [&](size_t reader) {
      const Node& node = block.nodes[reader];
      return is_map(node) && is_small(node.output());
    };
    if (!is_small(value) || uses.is_pinned(value) || !std::ranges::all_of(readers, takes_it))
      continue;
    for (const size_t reader : readers) try_inline(block, uses, i, reader);
  }
  remove_dead_nodes(block);
}

}  // namespace ingot
