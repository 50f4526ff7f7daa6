#include "graph/precision/quantizer/byte_flow.h"

#include <algorithm>
#include <cmath>

#include "graph/analysis/inlining.h"
#include "graph/analysis/patterns.h"
#include "graph/analysis/uses.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

// Zero and a max pool's minus infinity are the same under every scale.
Expr without_padding(Expr expr) {
  const auto is_neutral = [](const Expr& fill) {
    return fill.op() == Op::Const &&
           (fill.constant().as_float() == 0 || fill.constant().as_float() == -INFINITY);
  };
  while (expr.op() == Op::Guard && is_neutral(expr.operand(2))) expr = Expr(expr.operand(1));
  return expr;
}

// Sums, products and gates pass a rounding error on as it is. Other functions may blow it up.
bool is_plain_arithmetic(const Compute& compute) {
  bool is_plain = true;
  for_each_subexpression(compute.body, [&](const Expr& part) {
    const Op op = part.op();
    const bool is_gate = op == Op::Sigmoid || op == Op::Tanh || op == Op::Erf;
    const bool is_steep = (op >= Op::Floor && op <= Op::Sqrt) || op == Op::Rem ||
                          (op == Op::Div && part.operand(1).op() != Op::Const) ||
                          (op == Op::Cast && is_integer(part.dtype()));
    is_plain = is_plain && !is_steep && (is_gate || !is_transcendental(op));
  });
  return is_plain;
}

class FlowFinder {
 public:
  FlowFinder(const Block& block, const std::function<bool(const Value&)>& has_range)
      : block_(block), uses_(block) {
    for (const Value& input : block.parameters) {
      if (has_range(input)) rangeable_.insert(input);
    }
    for (const Node& node : block.nodes) {
      const std::vector<Value>& moved = moved_.emplace_back(moved_values(node));
      for (const Value& output : node.outputs) {
        const bool is_source = moved.empty() && output.dtype() == DType::Float32;
        if (is_source ? has_range(output) : contains_all(rangeable_, moved)) {
          rangeable_.insert(output);
        }
      }
    }
  }

  ByteFlow find(const std::vector<Layer>& layers,
                const std::function<bool(const Layer&)>& wants_bytes) {
    for (const Layer& layer : layers) {
      if (!wants_bytes(layer) || !rangeable_.contains(layer.data.source())) continue;
      flow_.readers.insert(layer.node);
      flow_.bytes.insert(layer.data.source());
    }
    const std::unordered_set<size_t> integer_layers = flow_.readers;
    std::unordered_set<size_t> plain = find_plain_nodes();
    for (const Layer& layer : layers) plain.erase(layer.node);
    const Values after_layers = find_values_after(integer_layers, plain);

    for (size_t i = block_.nodes.size(); i-- > 0;) {
      const Value& output = block_.nodes[i].output();
      if (after_layers.contains(output) && needs_no_floats(output)) flow_.bytes.insert(output);
      const bool has_bytes = flow_.bytes.contains(output);
      if (has_bytes) flow_.bytes.insert(moved_[i].begin(), moved_[i].end());
      if (has_bytes && plain.contains(i)) flow_.readers.insert(i);
      // Its residual would carry a rounding error to where floats were asked for.
      if (!has_bytes && integer_layers.contains(i)) exact_epilogues_.insert(i);
    }
    return std::move(flow_);
  }

 private:
  using Values = std::unordered_set<Value>;

  static bool contains_all(const Values& set, const std::vector<Value>& values) {
    return !values.empty() &&
           std::ranges::all_of(values, [&](const Value& value) { return set.contains(value); });
  }

  std::unordered_set<size_t> find_plain_nodes() const {
    std::unordered_set<size_t> plain;
    for (size_t i = 0; i < block_.nodes.size(); ++i) {
      const auto* compute = block_.nodes[i].as<Compute>();
      if (compute != nullptr && moved_[i].empty() && is_plain_arithmetic(*compute) &&
          !match_contraction(*compute)) {
        plain.insert(i);
      }
    }
    return plain;
  }

  // The results of integer layers, and what moves and plain arithmetic make of them.
  Values find_values_after(const std::unordered_set<size_t>& integer_layers,
                           const std::unordered_set<size_t>& plain) const {
    Values after;
    for (size_t i = 0; i < block_.nodes.size(); ++i) {
      const Node& node = block_.nodes[i];
      const auto is_after = [&](const Value& input) { return after.contains(input); };
      if (integer_layers.contains(i) || contains_all(after, moved_[i]) ||
          (plain.contains(i) && std::ranges::any_of(inputs_of(node), is_after))) {
        after.insert(node.output());
      }
    }
    return after;
  }

  // Whether storing `value` as bytes alone is possible, and saves memory traffic. It saves next to
  // none for a value that is broadcast, such as a gate for each channel.
  bool needs_no_floats(const Value& value) const {
    const auto takes_bytes = [&](size_t reader) {
      const Value& result = block_.nodes[reader].output();
      if (!moved_[reader].empty()) return flow_.bytes.contains(result);
      return flow_.readers.contains(reader) && !exact_epilogues_.contains(reader) &&
             2 * value.count() > result.count();
    };
    return rangeable_.contains(value) && !uses_.is_pinned(value) &&
           std::ranges::all_of(uses_.readers(value), takes_bytes);
  }

  const Block& block_;
  Uses uses_;
  /// By node.
  std::vector<std::vector<Value>> moved_;
  /// The values all of whose sources have a range.
  Values rangeable_;
  std::unordered_set<size_t> exact_epilogues_;
  ByteFlow flow_;
};

}  // namespace

std::vector<Value> moved_values(const Node& node) {
  if (node.output().dtype() != DType::Float32) return {};
  std::vector<Value> moved;
  if (const auto* concat = node.as<Concat>()) {
    moved = concat->pieces;
  } else if (const auto* compute = node.as<Compute>()) {
    const Expr& body = compute->body;
    const bool is_max_pool = body.op() == Op::Reduce && body.combiner() == Op::Max;
    const Expr element = without_padding(is_max_pool ? body.operand(0) : body);
    if (element.op() == Op::Load && (is_max_pool || is_view(node))) moved = {element.source()};
  }
  return std::ranges::any_of(moved, &Value::is_constant) ? std::vector<Value>() : moved;
}

ByteFlow find_byte_flow(const Block& block, const std::vector<Layer>& layers,
                        const std::function<bool(const Layer&)>& wants_bytes,
                        const std::function<bool(const Value&)>& has_range) {
  return FlowFinder(block, has_range).find(layers, wants_bytes);
}

std::optional<FrameConversion> match_frame_conversion(const Node& node) {
  if (!is_map(node) || node.output().dtype() != DType::Float32) return std::nullopt;
  const Expr converted = without_padding(node.as<Compute>()->body);
  const bool is_scaled = converted.op() == Op::Mul && converted.operand(1).op() == Op::Const;
  const Expr byte = without_cast(is_scaled ? converted.operand(0) : converted);
  const auto step = static_cast<float>(is_scaled ? converted.operand(1).constant().as_float() : 1);
  if (byte.op() != Op::Load || byte.dtype() != DType::UInt8 || byte.source().is_constant() ||
      !(step > 0)) {
    return std::nullopt;
  }
  return FrameConversion{byte, converted, step};
}

}  // namespace ingot
