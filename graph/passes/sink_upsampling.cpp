#include <algorithm>

#include "graph/analysis/inlining.h"
#include "graph/analysis/patterns.h"
#include "graph/ir/traverse.h"
#include "graph/passes/passes.h"

namespace ingot {
namespace {

// A sum that is the same for neighbouring outputs, as a node over fewer of them.
struct CoarseSum {
  Node node;
  /// Its value at each of the original outputs.
  Expr load;
};

std::optional<CoarseSum> coarsen(const Expr& sum, const Node& original) {
  const std::vector<Axis>& axes = original.as<Compute>()->axes;
  Extents factors(axes.size(), 1);
  // When a single pixel is upsampled, its index simplifies to 0 and leaves no division to find.
  // The sum is then the same along the whole axis.
  for (size_t d = 0; d < axes.size(); ++d) {
    if (axes[d].is_static() && !depends_on(sum, axes[d].variable))
      factors[d] = std::max<int64_t>(axes[d].bound(), 1);
  }
  for (const Expr& quotient : find_all(sum, Op::FloorDiv)) {
    for (size_t d = 0; d < axes.size(); ++d) {
      const int64_t factor = quotient.operand(1).as_integer().value_or(0);
      if (quotient.operand(0) == axes[d].variable && factor > 1 &&
          floor_mod(axes[d].extent, factor) == Expr(0)) {
        factors[d] = factor;
      }
    }
  }
  Shape shape;
  Indices coarse_index;
  for (size_t d = 0; d < axes.size(); ++d) {
    const Expr quotient = floor_div(axes[d].index(), factors[d]);
    // The axis may be used undivided as well, as a grouped convolution's channel is.
    const bool repeats = substitute(sum, {{axes[d].variable, quotient * factors[d]}}) == sum;
    if (!repeats) factors[d] = 1;
    shape.emplace_back(axes[d].bound() / factors[d], floor_div(axes[d].extent, factors[d]));
    coarse_index.push_back(floor_div(axes[d].index(), factors[d]));
  }
  const Value value(original.output().name() + " (coarse)", sum.dtype(), shape);
  if (value.count() == original.output().count()) return std::nullopt;

  const std::vector<Axis> coarse_axes = make_axes("i", shape);
  Indices fine_index;
  for (size_t d = 0; d < axes.size(); ++d)
    fine_index.push_back(coarse_axes[d].index() * factors[d]);
  return CoarseSum{
      {Compute{coarse_axes, substitute(sum, axes, fine_index)}, {value}, original.origins},
      value(coarse_index)};
}

class UpsamplingSinker {
 public:
  explicit UpsamplingSinker(const Block& block) {
    for (const Node& node : block.nodes) {
      if (is_view(node) || node.as<Concat>() != nullptr) producers_.emplace(node.output(), &node);
    }
  }

  // The nodes that stand for `node`.
  std::vector<Node> rewrite_node(const Node& node) const {
    const auto* compute = node.as<Compute>();
    const auto contraction = compute != nullptr ? match_contraction(*compute) : std::nullopt;
    if (!contraction || contraction->depth.size() != 1) return {node};
    const Expr sum = reduction_of(*compute);
    const std::vector<Expr> loads = loads_of(sum, contraction->data.source());
    const Node* producer = producer_of(contraction->data.source());
    if (producer == nullptr || loads.size() != 1) return {node};

    if (const auto* concat = producer->as<Concat>()) {
      for (const bool is_first : {true, false}) {
        std::vector<Node> nodes = split_off_piece(node, loads[0], *concat, is_first);
        if (!nodes.empty()) return nodes;
      }
    } else if (auto coarse = coarsen_through_view(sum, producer->output(), node)) {
      return {coarse->node, with_sum(node, coarse->load)};
    }
    return {node};
  }

 private:
  const Node* producer_of(const Value& value) const {
    const auto found = producers_.find(value);
    return found == producers_.end() ? nullptr : found->second;
  }

  static Node with_sum(Node node, const Expr& sum) {
    auto& compute = std::get<Compute>(node.primitive);
    compute.body = substitute(compute.body, {{reduction_of(compute), sum}});
    return node;
  }

  std::optional<CoarseSum> coarsen_through_view(const Expr& sum, const Value& operand,
                                                const Node& node) const {
    const Node* view = producer_of(operand);
    if (view == nullptr || !is_view(*view)) return std::nullopt;
    auto coarse = coarsen(inline_into(sum, *view), node);
    if (!coarse || !match_contraction(*coarse->node.as<Compute>())) return std::nullopt;
    merge_origins(coarse->node.origins, view->origins);
    return coarse;
  }

  // Sums the first or last piece of a concatenation apart from the others. Empty if that piece is
  // not upsampled.
  std::vector<Node> split_off_piece(const Node& node, const Expr& load, const Concat& concat,
                                    bool is_first) const {
    const Expr sum = reduction_of(*node.as<Compute>());
    const Axis depth = reduction_axes(sum)[0];
    const Indices& index = load.operands();
    const int64_t total = load.source().extents()[concat.axis];
    if (index[concat.axis] != depth.variable || depth.extent != Expr(total)) return {};
    const auto sum_over = [&](const Value& part, int64_t offset) {
      return reduce(Op::Add, {part.extents()[concat.axis]}, [&](const Indices& k) {
        const Substitution shifted = {{depth.variable, k[0] + offset}};
        Indices inner;
        for (const Expr& i : index) inner.push_back(substitute(i, shifted));
        inner[concat.axis] = k[0];
        return substitute(sum.operand(0), {{load, part(inner)}, *shifted.begin()});
      });
    };

    const Value& piece = is_first ? concat.pieces.front() : concat.pieces.back();
    const int64_t size = piece.extents()[concat.axis];
    const auto coarse =
        coarsen_through_view(sum_over(piece, is_first ? 0 : total - size), piece, node);
    if (!coarse) return {};
    std::vector<Node> nodes = {coarse->node};
    Concat others = concat;
    others.pieces.erase(is_first ? others.pieces.begin() : others.pieces.end() - 1);
    Value rest = others.pieces[0];
    if (others.pieces.size() > 1) {
      Shape shape = rest.shape();
      shape[concat.axis] = total - size;
      rest = Value(load.source().name() + " (fine)", rest.dtype(), shape);
      nodes.push_back({others, {rest}, producer_of(load.source())->origins});
    }
    nodes.push_back(with_sum(node, sum_over(rest, is_first ? size : 0) + coarse->load));
    return nodes;
  }

  std::unordered_map<Value, const Node*> producers_;
};

}  // namespace

void sink_upsampling(Block& block) {
  const UpsamplingSinker sinker(block);
  std::vector<Node> nodes;
  for (const Node& node : block.nodes) {
    for (Node& replacement : sinker.rewrite_node(node)) nodes.push_back(std::move(replacement));
  }
  block.nodes = std::move(nodes);
  remove_dead_nodes(block);
}

}  // namespace ingot
