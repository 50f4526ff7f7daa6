#include "graph/analysis/structure.h"

#include "graph/ir/traverse.h"
#include "support/overloaded.h"

namespace ingot {
namespace {

class InputReplacer {
 public:
  explicit InputReplacer(const std::function<Value(const Value&)>& replace) : replace_(replace) {}

  void operator()(Loops& /*loops*/) const {}
  void operator()(Rows& /*rows*/) const {}
  void operator()(Algorithm& /*algorithm*/) const {}
  void operator()(Window& window) const { apply({&window.body, &window.reduction, &window.data}); }
  void operator()(Contraction& c) const { apply({&c.body, &c.reduction, &c.data, &c.weight}); }

  void operator()(Chain& chain) const { apply(chain.links); }
  void operator()(SideBySide& group) const { apply(group.links); }

  void operator()(Attention& attention) const {
    (*this)(attention.output);
    apply({&attention.value});
    if (attention.softmax) apply(attention.softmax->scores);
    if (!attention.row_stages) return;
    apply(attention.row_stages->scores);
    apply({&attention.row_stages->weight});
    for (Node& stage : attention.row_stages->kept) stage = replace_inputs(stage, replace_);
  }

 private:
  void apply(std::vector<Link>& links) const {
    for (Link& link : links) std::visit(*this, link.anchor);
  }

  void apply(Scores& scores) const {
    apply({&scores.query_factor, &scores.key_factor, &scores.score});
  }

  void apply(std::initializer_list<Expr*> expressions) const {
    for (Expr* expr : expressions) {
      *expr = rewrite(*expr, [&](const Expr& part) {
        return part.op() == Op::Load ? replace_(part.source())(part.operands()) : part;
      });
    }
  }

  const std::function<Value(const Value&)>& replace_;
};

}  // namespace

Structure structure_of(const Node& node) {
  const auto* compute = node.as<Compute>();
  if (compute == nullptr) return Algorithm{};
  return std::visit(Overloaded{[](Miss miss) -> Structure { return Loops{miss}; },
                               [](auto anchor) -> Structure { return anchor; }},
                    match_anchor(*compute));
}

const TiledReduction* anchor_of(const Structure& structure) {
  if (const auto* contraction = std::get_if<Contraction>(&structure)) return contraction;
  return std::get_if<Window>(&structure);
}

Structure replace_inputs(Structure structure, const std::function<Value(const Value&)>& replace) {
  std::visit(InputReplacer(replace), structure);
  return structure;
}

}  // namespace ingot
