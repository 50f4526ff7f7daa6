#include "graph/precision/byte_storage.h"

#include <algorithm>
#include <cmath>

#include "graph/analysis/inlining.h"
#include "graph/analysis/patterns.h"
#include "graph/analysis/uses.h"
#include "graph/interpreter/strided.h"
#include "graph/ir/traverse.h"
#include "graph/passes/passes.h"
#include "graph/precision/integer_sums.h"
#include "graph/precision/quantized_forms.h"

namespace ingot {
namespace {

Node map_node(const Value& like, const std::string& suffix, const Node& origin,
              const std::function<Expr(const Indices&)>& element) {
  const std::vector<Axis> axes = make_axes("i", like.shape());
  const Expr body = element(indices_of(axes));
  return {Compute{axes, body},
          {Value(like.name() + suffix, body.dtype(), like.shape())},
          origin.origins};
}

// The tensor that `expr` loads, if it takes each element at the very point of `node`.
Value copied_tensor(const Expr& expr, const Node& node) {
  if (expr.op() != Op::Load || expr.source().shape() != node.output().shape() ||
      expr.operands() != indices_of(node.as<Compute>()->axes)) {
    return {};
  }
  return expr.source();
}

// Whether quantising undoes dequantising with this scale.
bool is_invertible(const Expr& scale) {
  if (scale.op() != Op::Const) return false;
  const auto number = static_cast<float>(scale.constant().as_float());
  return std::isnormal(number) && std::isfinite(number * UINT8_MAX);
}

// Zero points by channel are often all the same, which makes padding and rounding simpler.
Expr with_equal_bytes_folded(const Expr& body) {
  return rewrite(body, [](const Expr& part) {
    if (part.op() != Op::Load || !is_byte(part.dtype()) || !part.source().is_constant() ||
        part.source().recipe() != nullptr || part.source().count() == 0 || !is_in_range(part) ||
        !find_all(part, Op::CheckedIndex).empty()) {
      return part;
    }
    const Tensor& bytes = part.source().constant();
    const bool are_equal =
        std::ranges::adjacent_find(bytes.bytes(), std::not_equal_to()) == bytes.bytes().end();
    return are_equal ? Expr(bytes.get(0)) : part;
  });
}

/// A concatenation that is only read to be quantised gets its pieces rounded likewise. That changes
/// no result, and lets the pieces be stored as bytes.
void round_pieces_early(Block& block) {
  const Uses uses(block);
  std::vector<Node> nodes;
  for (Node node : block.nodes) {
    auto* concat = std::get_if<Concat>(&node.primitive);
    const auto at = concat != nullptr ? uses.sole_reader(node.output()) : std::nullopt;
    const auto* reader = at ? block.nodes[*at].as<Compute>() : nullptr;
    const auto form = reader != nullptr ? match_quantized(reader->body) : std::nullopt;
    if (form && form->value.op() == Op::Load && form->value.source() == node.output() &&
        is_invertible(form->scale)) {
      const Expr zero_point = integer_literal(form->type, form->zero_point);
      for (Value& piece : concat->pieces) {
        nodes.push_back(map_node(piece, " (bytes)", node, [&](const Indices& i) {
          return quantized(piece(i), form->scale, zero_point);
        }));
        const Value bytes = nodes.back().output();
        nodes.push_back(map_node(piece, " (rounded)", node, [&](const Indices& i) {
          return dequantized(bytes(i), form->scale, zero_point);
        }));
        piece = nodes.back().output();
      }
    }
    nodes.push_back(std::move(node));
  }
  block.nodes = std::move(nodes);
}

/// Goes through the nodes in order, and adds a twin on bytes before each that can have one. The
/// node itself stays, for readers that need it.
class ByteRewriter {
 public:
  explicit ByteRewriter(std::optional<DType> byte_type) : byte_type_(byte_type) {}

  /// None if no sum changes.
  std::optional<std::vector<Node>> run(std::vector<Node> nodes) && {
    for (Node& node : nodes) {
      if (node.as<Concat>() != nullptr) {
        rewrite_concat(node);
      } else if (node.as<Compute>() != nullptr) {
        rewrite_compute(node);
      }
      nodes_.push_back(std::move(node));
    }
    return has_integer_sum_ ? std::optional(std::move(nodes_)) : std::nullopt;
  }

 private:
  using Definitions = std::unordered_map<Value, Compute>;

  static Expr defined(const Expr& load, const Definitions& definitions) {
    const auto found = load.op() == Op::Load ? definitions.find(load.source()) : definitions.end();
    // A definition may ignore an index, and would take that index's check with it.
    if (found == definitions.end() || !find_all(load, Op::CheckedIndex).empty() ||
        !find_all(load, Op::Reduce).empty()) {
      return load;
    }
    return substitute(found->second.body, found->second.axes, load.operands());
  }

  // `expr`, reading the bytes behind whatever it loads.
  Expr on_bytes(const Expr& expr) const {
    return rewrite(expr, [&](const Expr& part) {
      if (part.op() == Op::Cast && part.dtype() == DType::Int32) {
        return cast(DType::Int32, defined(part.operand(0), integers_));
      }
      return defined(part, dequantized_);
    });
  }

  // Loads, at the point of `node`, a tensor that holds `bytes` at each such point.
  Expr stored(const Expr& bytes, const Node& node) {
    if (copied_tensor(bytes, node)) return bytes;
    const std::vector<Axis>& axes = node.as<Compute>()->axes;
    const Value tensor(node.output().name() + " (bytes)", bytes.dtype(), node.output().shape());
    nodes_.push_back({Compute{axes, bytes}, {tensor}, node.origins});
    return tensor(indices_of(axes));
  }

  void rewrite_concat(Node& node) {
    const Concat& concat = *node.as<Concat>();
    Concat joined{.axis = concat.axis};
    std::optional<Dequantized> common;
    for (const Value& piece : concat.pieces) {
      const auto found = dequantized_.find(piece);
      if (found == dequantized_.end()) return;
      const auto form = match_dequantized(found->second.body);
      if (!form || !form->is_uniform() || form->bytes.op() != Op::Load ||
          (common && !form->has_parameters_of(*common))) {
        return;
      }
      common = form;
      joined.pieces.push_back(form->bytes.source());
    }
    if (!common) return;
    const Value& output = node.output();
    const Value bytes(output.name() + " (bytes)", common->bytes.dtype(), output.shape());
    nodes_.push_back({joined, {bytes}, node.origins});
    const std::vector<Axis> axes = make_axes("i", output.shape());
    common->bytes = bytes(indices_of(axes));
    node.primitive = dequantized_[output] = Compute{axes, common->to_expr()};
  }

  void rewrite_compute(Node& node) {
    auto& compute = std::get<Compute>(node.primitive);
    const Expr body = on_bytes(through_pool_padding(node));
    if (auto form = match_dequantized(body)) {
      form->bytes = stored(form->bytes, node);
      compute.body = form->to_expr();
      dequantized_[node.output()] = compute;
    } else if (const Expr reduction = reduction_of(compute); reduction.has_value()) {
      // An anchor's operands stay plain loads.
      const Expr result = variable("result", reduction.dtype());
      const Expr epilogue = on_bytes(substitute(compute.body, {{reduction, result}}));
      const bool is_anchor = !std::holds_alternative<Miss>(match_anchor(compute));
      const auto sum = integer_sum(node, context_for(node));
      has_integer_sum_ = has_integer_sum_ || sum;
      compute.body = substitute(
          epilogue, {{result, sum.value_or(is_anchor ? reduction : on_bytes(reduction))}});
    } else if (const auto rounding = match_quantized(body); rounding && byte_type_) {
      rewrite_rounding(node, *rounding);
    } else {
      note_pool_padding(node, body);
      compute.body = body;
    }
  }

  // Rounds to the bytes that contractions take, unless the value is those bytes already.
  void rewrite_rounding(Node& node, Quantized rounding) {
    const DType type = byte_type_.value();
    const int shift = lowest_byte(type) - lowest_byte(rounding.type);
    rounding.type = type;
    rounding.zero_point += shift;
    const auto source = match_dequantized(rounding.value);
    const bool changes_nothing = source && source->bytes.dtype() == type &&
                                 source->scale == rounding.scale && is_invertible(rounding.scale) &&
                                 source->zero_point.as_integer() == rounding.zero_point;
    const Expr bytes = stored(changes_nothing ? source->bytes : rounding.to_expr(), node);
    auto& compute = std::get<Compute>(node.primitive);
    const Expr integer = cast(DType::Int32, bytes) - shift;
    integers_[node.output()] = {compute.axes, integer};
    compute.body = shift == 0 ? bytes : cast(node.output().dtype(), integer);
  }

  // A max pool pads with minus infinity. For that pool alone, the lowest byte does as well.
  void note_pool_padding(const Node& node, const Expr& body) {
    if (body.op() != Op::Guard || body.dtype() != DType::Float32 || node.origins.empty() ||
        body.operand(2) != literal(DType::Float32, -INFINITY)) {
      return;
    }
    auto form = match_dequantized(body.operand(1));
    if (!form || !form->is_uniform()) return;
    const DType type = form->bytes.dtype();
    form->bytes =
        stored(guard(body.operand(0), form->bytes, integer_literal(type, lowest_byte(type))), node);
    pool_paddings_[node.origins.back()][node.output()] = {node.as<Compute>()->axes,
                                                          form->to_expr()};
  }

  Expr through_pool_padding(const Node& node) const {
    const Expr& body = node.as<Compute>()->body;
    if (body.op() != Op::Reduce || body.combiner() != Op::Max || node.origins.empty() ||
        !pool_paddings_.contains(node.origins.back())) {
      return body;
    }
    return reduce(Op::Max, reduction_axes(body),
                  defined(body.operand(0), pool_paddings_.at(node.origins.back())));
  }

  SumContext context_for(const Node& node) {
    return {.byte_type = byte_type_,
            .as_dequantized =
                [this](const Expr& load) {
                  const auto form = match_dequantized(defined(load, dequantized_));
                  return form && form->bytes.op() == Op::Load ? form : std::nullopt;
                },
            .mapped =
                [this, &node](const Expr& load, const auto& map) {
                  const Value& source = load.source();
                  nodes_.push_back(map_node(source, " (operand)", node,
                                            [&](const Indices& i) { return map(source(i)); }));
                  return nodes_.back().output()(load.operands());
                }};
  }

  std::optional<DType> byte_type_;
  std::vector<Node> nodes_;
  /// Values that are dequantised bytes, as that expression.
  Definitions dequantized_;
  /// The model's own bytes, as an int32 expression of those that are stored in their place.
  Definitions integers_;
  /// By the origin of the pool.
  std::unordered_map<std::string, Definitions> pool_paddings_;
  bool has_integer_sum_ = false;
};

void rewrite_block(Block& block, std::optional<DType> byte_type) {
  for (Node& node : block.nodes) {
    for (Block* inner : blocks_of(node)) rewrite_block(*inner, byte_type);
  }
  const bool reads_bytes = std::ranges::any_of(block.nodes, [](const Node& node) {
    return std::ranges::any_of(inputs_of(node), is_byte, &Value::dtype);
  });
  if (!reads_bytes) return;
  Block rewritten = block;
  for (Node& node : rewritten.nodes) {
    auto* map = is_map(node) ? std::get_if<Compute>(&node.primitive) : nullptr;
    if (map != nullptr) map->body = with_equal_bytes_folded(map->body);
  }
  merge_common_nodes(rewritten);
  round_pieces_early(rewritten);
  auto nodes = ByteRewriter(byte_type).run(std::move(rewritten.nodes));
  if (nodes) block.nodes = std::move(*nodes);
}

}  // namespace

void compute_on_bytes(Graph& graph, std::optional<DType> byte_type) {
  rewrite_block(graph.body, byte_type);
}

}  // namespace ingot
