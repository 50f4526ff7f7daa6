#include "graph/precision/half_storage.h"

#include <algorithm>

#include "graph/analysis/inlining.h"
#include "graph/analysis/patterns.h"
#include "graph/analysis/uses.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

using Values = std::unordered_set<Value>;

/// What a node does with its inputs' precision.
enum class Role : uint8_t { Contraction, Window, Move, Arithmetic, Other };

using RoundingTest = std::function<bool(const Contraction&)>;

Role role_of(const Node& node, const RoundingTest& rounds) {
  if (node.as<Concat>() != nullptr || is_view(node)) return Role::Move;
  const auto* compute = node.as<Compute>();
  if (compute == nullptr) return Role::Other;
  const auto anchor = match_anchor(*compute);
  if (const auto* contraction = std::get_if<Contraction>(&anchor)) {
    return rounds(*contraction) ? Role::Contraction : Role::Other;
  }
  if (std::holds_alternative<Window>(anchor)) return Role::Window;
  return is_map(node) ? Role::Arithmetic : Role::Other;
}

class HalfChooser {
 public:
  HalfChooser(const Block& block, const RoundingTest& rounds) : nodes_(block.nodes), uses_(block) {
    for (const Node& node : nodes_) {
      roles_.push_back(role_of(node, rounds));
      const Value& output = node.output();
      if (roles_.back() != Role::Other && output.dtype() == DType::Float32 &&
          !uses_.is_pinned(output)) {
        half_.insert(output);
      }
    }
  }

  Values choose() {
    for (size_t before = 0; before != half_.size();) {
      before = half_.size();
      for (size_t i = nodes_.size(); i-- > 0;) {
        if (!can_be_half(i)) half_.erase(nodes_[i].output());
      }
    }
    return half_;
  }

 private:
  bool can_be_half(size_t position) const {
    const Node& node = nodes_[position];
    if (const auto* concat = node.as<Concat>()) {
      const auto is_half = [&](const Value& piece) { return half_.contains(piece); };
      if (!std::all_of(concat->pieces.begin(), concat->pieces.end(), is_half)) return false;
    }
    const std::set<size_t>& readers = uses_.readers(node.output());
    return std::all_of(readers.begin(), readers.end(),
                       [&](size_t reader) { return accepts(reader, node.output()); });
  }

  bool accepts(size_t position, const Value& value) const {
    const Node& reader = nodes_[position];
    if (roles_[position] == Role::Contraction) {
      const Expr& body = reader.as<Compute>()->body;
      const Expr reduction = reduction_of(*reader.as<Compute>());
      const Expr epilogue = substitute(body, {{reduction, variable("result", reduction.dtype())}});
      if (loads_of(epilogue, value).empty()) return true;
    }
    return half_.contains(reader.output()) &&
           (roles_[position] != Role::Arithmetic || is_plain(*reader.as<Compute>()));
  }

  // Sums and gates keep a relative error small. Exponentials, angles and indices do not.
  static bool is_plain(const Compute& map) {
    bool plain = true;
    for_each_subexpression(map.body, [&](const Expr& part) {
      const Op op = part.op();
      const bool is_gate = op == Op::Sigmoid || op == Op::Tanh || op == Op::Erf;
      const bool is_step = op == Op::Floor || op == Op::Ceil || op == Op::Round ||
                           (op == Op::Cast && !is_float(part.dtype()));
      plain = plain && !is_step && (is_gate || !is_transcendental(op));
    });
    return plain;
  }

  const std::vector<Node>& nodes_;
  Uses uses_;
  std::vector<Role> roles_;
  Values half_;
};

// Rounds `value`, keeping a copy of half elements a plain copy.
Expr narrowed(DType type, const Expr& value) {
  if (value.op() == Op::Cast && value.operand(0).dtype() == type) return value.operand(0);
  if (value.op() != Op::Guard) return cast(type, value);
  return guard(value.operand(0), narrowed(type, value.operand(1)),
               narrowed(type, value.operand(2)));
}

}  // namespace

bool has_float_operands(const Contraction& contraction) {
  return is_float(contraction.data.dtype()) && is_float(contraction.weight.dtype());
}

void store_operands_as_half(Block& block, DType type, const RoundingTest& rounds) {
  const Values half = HalfChooser(block, rounds).choose();
  std::unordered_map<Value, Value> twins;
  for (Node& node : block.nodes) {
    const Value output = node.output();
    if (auto* compute = std::get_if<Compute>(&node.primitive)) {
      compute->body = rewrite(compute->body, [&](const Expr& part) {
        if (part.op() != Op::Load || !twins.contains(part.source())) return part;
        return cast(DType::Float32, twins.at(part.source())(part.operands()));
      });
      if (half.contains(output)) compute->body = narrowed(type, compute->body);
    } else if (half.contains(output)) {
      for (Value& piece : std::get<Concat>(node.primitive).pieces) piece = twins.at(piece);
    }
    if (half.contains(output)) {
      node.outputs[0] = twins[output] = Value(output.name(), type, output.shape());
    }
  }
}

}  // namespace ingot
