#include "graph/tasks/partition.h"

#include <algorithm>

#include "graph/analysis/inlining.h"
#include "graph/analysis/uses.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

// A row of each inner stage should stay in the second-level cache.
constexpr int64_t kLargestRow = int64_t{1} << 14;
// How many times that a row of run-time length may be at its bound.
constexpr int64_t kRarelyUsedRoom = 64;
constexpr size_t kMostRowStages = 12;

using Members = std::set<size_t>;

// Bytes times a run-time scale for each block of them. A product wants to see those two factors.
bool scales_blocks_of_bytes(const Node& node) {
  if (!is_map(node) || node.as<Compute>()->body.op() != Op::Mul) return false;
  const Expr& body = node.as<Compute>()->body;
  const Expr& scale = body.operand(1);
  return size_of(without_cast(without_cast(body.operand(0))).dtype()) == 1 &&
         scale.op() == Op::Load && !scale.source().is_constant() &&
         scale.source().rank() == node.output().rank() && !find_all(body, Op::Round).empty();
}

class Partitioner {
 public:
  explicit Partitioner(const Block& block)
      : nodes_(block.nodes), uses_(block), groups_(nodes_.size()) {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      groups_[i] = {i};
      structures_.push_back(structure_of(nodes_[i]));
      if (nodes_[i].as<Compute>() != nullptr) producers_.emplace(nodes_[i].output(), i);
    }
  }

  std::vector<NodeGroup> run() {
    // Rows first: the last map of a normalisation is cheaper there than as a prologue.
    for (size_t i = nodes_.size(); i-- > 0;) {
      if (can_join_rows(i)) gather_rows(i);
    }
    for (size_t i = nodes_.size(); i-- > 0;) {
      if (is_anchor(i)) gather_prologues(i);
      if (nodes_[i].as<Scatter>() != nullptr) gather_base(i);
    }
    std::vector<NodeGroup> result;
    for (size_t i = 0; i < groups_.size(); ++i) {
      if (!groups_[i].empty()) result.push_back({nodes_of(groups_[i]), std::move(structures_[i])});
    }
    return result;
  }

 private:
  bool is_anchor(size_t i) const { return anchor_of(structures_[i]) != nullptr; }

  std::vector<Node> nodes_of(const Members& members) const {
    std::vector<Node> group;
    for (const size_t member : members) group.push_back(nodes_[member]);
    return group;
  }

  bool can_join_rows(size_t i) const {
    return groups_[i].size() == 1 && !is_anchor(i) && nodes_[i].as<Compute>() != nullptr &&
           !scales_blocks_of_bytes(nodes_[i]);
  }

  bool has_small_shared_rows(const Members& members) const {
    const std::vector<Node> stages = nodes_of(members);
    const Value& output = stages.back().output();
    const Extents extents = typical_extents(output.shape());
    int64_t rows = 1;
    int64_t most_rows = 1;
    for (const SharedRow& row : find_shared_rows(stages)) {
      rows *= extents[row.at(output)];
      most_rows *= output.extents()[row.at(output)];
    }
    return most_rows > 1 && std::ranges::all_of(stages, [&](const Node& stage) {
             return typical_count(stage.output()) / rows <= kLargestRow &&
                    stage.output().count() / most_rows <= kLargestRow * kRarelyUsedRoom;
           });
  }

  Members producers_of(const Members& members) const {
    Members found;
    for (const size_t member : members) {
      for (const Value& input : inputs_of(nodes_[member])) {
        const auto producer = producers_.find(input);
        if (producer != producers_.end() && !members.contains(producer->second)) {
          found.insert(producer->second);
        }
      }
    }
    return found;
  }

  void gather_rows(size_t last) {
    Members members = {last};
    const auto can_take = [&](size_t candidate) {
      if (!can_join_rows(candidate)) return false;
      const Value& value = nodes_[candidate].output();
      const Members& readers = uses_.readers(value);
      Members wider = members;
      wider.insert(candidate);
      return !uses_.is_pinned(value) &&
             std::includes(members.begin(), members.end(), readers.begin(), readers.end()) &&
             has_small_shared_rows(wider);
    };
    while (members.size() < kMostRowStages) {
      const Members candidates = producers_of(members);
      const auto next = std::find_if(candidates.rbegin(), candidates.rend(), can_take);
      if (next == candidates.rend()) break;
      members.insert(*next);
    }
    if (members.size() == 1 ||
        std::all_of(members.begin(), members.end(), [&](size_t i) { return is_map(nodes_[i]); })) {
      return;
    }
    Rows rows{find_shared_rows(nodes_of(members))};
    for (const size_t member : members) {
      if (!rows.miss.is_costly) rows.miss = std::get<Loops>(structures_[member]).miss;
      groups_[member].clear();
    }
    groups_[last] = members;
    structures_[last] = std::move(rows);
  }

  void gather_prologues(size_t anchor) {
    const Expr reduction = reduction_of(*nodes_[anchor].as<Compute>());
    for (const size_t candidate : producers_of({anchor})) {
      const Node& node = nodes_[candidate];
      const Value& value = node.output();
      const bool is_alone = groups_[candidate].size() == 1 && is_map(node);
      if (!is_alone || loads_of(reduction, value).empty() ||
          !(is_view(node) || scales_blocks_of_bytes(node) || uses_.sole_reader(value))) {
        continue;
      }
      groups_[anchor].insert(candidate);
      if (++takers_[candidate] == uses_.readers(value).size() && !uses_.is_pinned(value)) {
        groups_[candidate].clear();
      }
    }
  }

  // A Scatter starts by copying its base, and can as well compute it then.
  void gather_base(size_t position) {
    const Scatter& scatter = *nodes_[position].as<Scatter>();
    const auto producer = producers_.find(scatter.base);
    Indices reads = scatter.indices;
    reads.insert(reads.end(), {scatter.condition, scatter.update});
    const auto reads_base = [&](const Expr& expr) { return !loads_of(expr, scatter.base).empty(); };
    if (producer == producers_.end() || !uses_.sole_reader(scatter.base) ||
        groups_[producer->second].size() != 1 || !is_map(nodes_[producer->second]) ||
        std::ranges::any_of(reads, reads_base)) {
      return;
    }
    groups_[position].insert(producer->second);
    groups_[producer->second].clear();
  }

  const std::vector<Node>& nodes_;
  Uses uses_;
  std::unordered_map<Value, size_t> producers_;
  /// By the position of each group's last node. Empty where that node lives only inside others.
  std::vector<Members> groups_;
  /// Likewise.
  std::vector<Structure> structures_;
  /// How many anchors have taken each node as a prologue.
  std::unordered_map<size_t, size_t> takers_;
};

}  // namespace

NodeGroup copy_of(const Value& from, const Value& to, std::vector<std::string> origins) {
  const std::vector<Axis> axes = make_axes("i", from.shape());
  const Node stage{Compute{axes, from(indices_of(axes))}, {to}, std::move(origins)};
  return {{stage}, structure_of(stage)};
}

std::vector<NodeGroup> partition(const Block& block) { return Partitioner(block).run(); }

}  // namespace ingot
