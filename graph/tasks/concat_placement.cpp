#include "graph/tasks/concat_placement.h"

#include <algorithm>

#include "graph/analysis/iteration_space.h"
#include "graph/ir/linear_form.h"
#include "graph/ir/polynomials.h"
#include "graph/ir/printer.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

bool is_same_place(const Placement& a, const Placement& b) {
  return a.offset == b.offset && a.strides == b.strides;
}

// The place for the source of `view`, a plain Load, that puts each element it reads just where
// the view's own would go.
std::optional<Placement> place_through(const Compute& view, const Placement& place) {
  const IterationSpace space =
      refine_axes({view.axes, {view.body, offset_at(indices_of(view.axes), place.strides)}});
  const Expr& load = space.expressions[0];
  if (load.op() != Op::Load) return std::nullopt;
  const Expr& address = space.expressions[1];
  Placement result{place.root, place.offset, {}};
  for (const Expr& index : load.operands()) {
    const LinearForm form(index);
    const auto& terms = form.terms();
    const auto is_variable = [](const LinearForm::Term& term) { return term.atom.op() == Op::Var; };
    if (!std::ranges::all_of(terms, is_variable)) return std::nullopt;
    std::optional<Expr> stride = 1;
    if (!terms.empty()) {
      const Expr step =
          substitute(address, {{terms[0].atom, 1}}) - substitute(address, {{terms[0].atom, 0}});
      stride = terms[0].factor > 0 && step.is_size() ? exact_quotient(step, terms[0].factor)
                                                     : std::nullopt;
    }
    if (!stride || stride->range().high <= 0 || (terms.empty() && form.constant() != 0)) {
      return std::nullopt;
    }
    result.strides.push_back(*stride);
    result.offset = result.offset - *stride * form.constant();
  }
  const bool agrees =
      offset_at(load.operands(), result.strides) + result.offset == address + place.offset;
  return agrees ? std::optional(result) : std::nullopt;
}

class ConcatPlacer {
 public:
  ConcatPlacer(std::vector<NodeGroup>& groups, const Layouts& layouts,
               const std::unordered_set<Value>& immovable, Placements& placements)
      : groups_(groups), layouts_(layouts), immovable_(immovable), placements_(placements) {
    for (size_t i = 0; i < groups.size(); ++i) {
      const Node& last = groups[i].stages.back();
      if (last.as<Compute>() != nullptr || last.as<Concat>() != nullptr ||
          last.as<Scatter>() != nullptr) {
        producers_.emplace(last.output(), i);
      }
      for (const Value& output : last.outputs) positions_.emplace(output, i);
    }
  }

  void run() {
    // Last first, so that a Concat within another knows its own place before it hands out parts.
    std::vector<NodeGroup> reversed;
    for (size_t i = groups_.size(); i-- > 0;) {
      if (groups_[i].stages.empty()) continue;
      if (groups_[i].stages.back().as<Concat>() != nullptr) {
        place_pieces(groups_[i].stages.back(), reversed);
      } else if (!dissolve_result(groups_[i])) {
        reversed.push_back(std::move(groups_[i]));
      }
    }
    groups_.assign(std::make_move_iterator(reversed.rbegin()),
                   std::make_move_iterator(reversed.rend()));
  }

 private:
  struct Piece {
    Value value;
    Placement place;
  };

  bool can_move(const Value& value, const Placement& place) const {
    if (!producers_.contains(value) || immovable_.contains(value) || placements_.contains(value)) {
      return false;
    }
    // A GPU may leave a Scatter to the host, which then copies back all that the result spans.
    const bool is_scatter = groups_[producers_.at(value)].stages.back().as<Scatter>() != nullptr;
    if (is_scatter && (!value.is_static() || value.count() != place.root.count())) return false;
    // The place may depend on the size of a piece that is worked out later.
    const auto is_known = [&](const Expr& size) {
      return std::ranges::all_of(symbols_in(size), [&](const Expr& symbol) {
        const auto position = positions_.find(symbol.source());
        return position == positions_.end() || position->second < producers_.at(value);
      });
    };
    return is_known(place.offset) && std::ranges::all_of(place.strides, is_known);
  }

  bool lies_at(const Value& value, const Placement& place) const {
    const auto own = placements_.find(value);
    return own != placements_.end() && own->second.root == place.root &&
           is_same_place(own->second, place);
  }

  void place_pieces(const Node& node, std::vector<NodeGroup>& copies) {
    const Concat& concat = *node.as<Concat>();
    const Value& whole = node.output();
    Placement place =
        placements_.try_emplace(whole, Placement{whole, 0, strides_in(layouts_, whole)})
            .first->second;
    std::vector<Piece> moved;
    for (const Value& piece : concat.pieces) {
      if (can_move(piece, place)) {
        placements_.emplace(piece, place);
        moved.push_back({piece, place});
      } else if (!lies_at(piece, place)) {
        const Value copy(whole.name() + "@" + to_string(place.offset), piece.dtype(),
                         piece.shape());
        copies.push_back(copy_of(piece, copy, node.origins));
        placements_.emplace(copy, place);
      }
      place.offset =
          place.offset + piece.shape()[concat.axis].extent() * place.strides[concat.axis];
    }
    dissolve_views(moved);
  }

  // Where a result only reshapes a value, that value is written straight into its buffer.
  bool dissolve_result(const NodeGroup& group) {
    const Value result = group.stages.back().output();
    if (!immovable_.contains(result) || placements_.contains(result) || !result.is_static() ||
        result.count() == 0 || !producers_.contains(result)) {
      return false;
    }
    const Placement place{result, 0, strides_in(layouts_, result)};
    dissolve_views({{result, place}});
    if (group.stages.empty()) placements_.emplace(result, place);
    return group.stages.empty();
  }

  const Compute* view_of(const Value& piece) const {
    const std::vector<Node>& group = groups_[producers_.at(piece)].stages;
    const auto* compute = group.size() == 1 ? group[0].as<Compute>() : nullptr;
    return compute != nullptr && compute->body.op() == Op::Load ? compute : nullptr;
  }

  // A kernel whose lanes would land far apart loses more than the copy costs.
  bool keeps_innermost_dimension(const Value& value, const Placement& place) const {
    const Indices own = strides_in(layouts_, value);
    for (int d = 0; d < value.rank(); ++d) {
      if (own[d] == Expr(1) && value.extents()[d] > 1 && place.strides[d] != Expr(1)) return false;
    }
    return true;
  }

  // Pieces lie apart, so views that agree on their source's place read distinct elements. If
  // their sizes add up to the source's, they cover it, and it overlaps nothing else.
  void dissolve_views(const std::vector<Piece>& pieces) {
    struct Claim {
      Placement place;
      std::vector<Value> views;
      Expr covered = 0;
    };
    std::unordered_map<Value, Claim> claims;
    for (const auto& [piece, place] : pieces) {
      const Compute* view = view_of(piece);
      const auto wanted = view != nullptr ? place_through(*view, place) : std::nullopt;
      if (!wanted) continue;
      const Value source = view->body.source();
      Claim& claim = claims.try_emplace(source, Claim{*wanted, {}}).first->second;
      if (!is_same_place(claim.place, *wanted)) continue;
      claim.views.push_back(piece);
      claim.covered = claim.covered + product_of(sizes_of(piece.shape()));
      if (claim.covered == product_of(sizes_of(source.shape())) && can_move(source, claim.place) &&
          keeps_innermost_dimension(source, claim.place)) {
        placements_.emplace(source, claim.place);
        for (const Value& dissolved : claim.views) groups_[producers_.at(dissolved)].stages.clear();
      }
    }
  }

  std::vector<NodeGroup>& groups_;
  const Layouts& layouts_;
  const std::unordered_set<Value>& immovable_;
  Placements& placements_;
  /// The groups that make each value that may move, and each value at all.
  std::unordered_map<Value, size_t> producers_;
  std::unordered_map<Value, size_t> positions_;
};

}  // namespace

void place_concat_pieces(std::vector<NodeGroup>& groups, const Layouts& layouts,
                         const std::unordered_set<Value>& immovable, Placements& placements) {
  ConcatPlacer(groups, layouts, immovable, placements).run();
}

}  // namespace ingot
