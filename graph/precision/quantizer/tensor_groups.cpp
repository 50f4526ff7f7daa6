#include "graph/precision/quantizer/tensor_groups.h"

#include <algorithm>

#include "graph/analysis/inlining.h"
#include "graph/ir/traverse.h"

namespace ingot {
namespace {

using Dimensions = std::unordered_map<Value, int>;

// The position of the only item that `has` a property.
template <typename T, typename Predicate>
std::optional<int> only_one(const std::vector<T>& items, const Predicate& has) {
  if (std::ranges::count_if(items, has) != 1) return std::nullopt;
  return static_cast<int>(std::ranges::find_if(items, has) - items.begin());
}

// For each value, the one that stands for all that moves tie it to.
class Ties {
 public:
  Value leader_of(Value value) const {
    while (next_.contains(value)) value = next_.at(value);
    return value;
  }
  void tie(const Value& a, const Value& b) {
    if (leader_of(a) != leader_of(b)) next_[leader_of(a)] = leader_of(b);
  }

 private:
  std::unordered_map<Value, Value> next_;
};

// The dimension that a layer, through any moves, reads as channels. Failing that, the one that a
// layer writes as columns.
Dimensions guess_channel_dimensions(const Block& block, const std::vector<Layer>& layers) {
  Dimensions guesses;
  for (const Layer& layer : layers) {
    if (layer.channel_dimension) guesses.emplace(layer.data.source(), *layer.channel_dimension);
  }
  for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
    if (!guesses.contains(node->output())) continue;
    const int outer = guesses.at(node->output());
    for (const Value& input : moved_values(*node)) {
      std::optional<int> inner = outer;
      if (const auto* compute = node->as<Compute>()) {
        inner = only_one(loads_of(compute->body, input).front().operands(), [&](const Expr& index) {
          return depends_on(index, compute->axes[outer].variable);
        });
      }
      if (inner) guesses.emplace(input, *inner);
    }
  }
  for (const Layer& layer : layers) {
    const auto column =
        only_one(block.nodes[layer.node].as<Compute>()->axes,
                 [&](const Axis& axis) { return depends_on(layer.weight, axis.variable); });
    if (column) guesses.emplace(layer.output, *column);
  }
  return guesses;
}

// Gives `result` the channels of the move `node`, if it keeps those of its inputs apart.
void follow_channels(const Node& node, const std::unordered_map<Value, GroupMember>& members,
                     GroupMember& result) {
  if (const auto* concat = node.as<Concat>()) {
    for (const Value& piece : concat->pieces) {
      const GroupMember& member = members.at(piece);
      if (member.channel_dimension != concat->axis) return;
      result.slots.insert(result.slots.end(), member.slots.begin(), member.slots.end());
    }
    result.channel_dimension = concat->axis;
    return;
  }
  const Compute& compute = *node.as<Compute>();
  const Value input = moved_values(node).front();
  const GroupMember& from = members.at(input);
  if (!from.channel_dimension) return;
  const Expr channel = loads_of(compute.body, input).front().operand(*from.channel_dimension);
  if (find_all(channel, Op::Var).size() != 1 || !find_all(channel, Op::Load).empty()) return;
  const auto dimension =
      only_one(compute.axes, [&](const Axis& axis) { return depends_on(channel, axis.variable); });
  if (!dimension || !compute.axes[*dimension].is_static()) return;
  // Channels that are padding hold zeros, for which any slot will do.
  const Expr padded = clamp(channel, 0, std::ssize(from.slots) - 1);
  for (const int64_t read : tabulate_over({compute.axes[*dimension]}, padded).to_integers()) {
    result.slots.push_back(from.slots[read]);
  }
  result.channel_dimension = dimension;
}

}  // namespace

TensorGroups::TensorGroups(const Block& block, const std::vector<Layer>& layers)
    : flow(find_byte_flow(
          block, layers, [](const Layer&) { return true; }, [](const Value&) { return true; })) {
  Ties ties;
  for (const Node& node : block.nodes) {
    if (!flow.bytes.contains(node.output())) continue;
    for (const Value& input : moved_values(node)) ties.tie(input, node.output());
  }
  const Dimensions guesses = guess_channel_dimensions(block, layers);

  std::unordered_map<Value, size_t> group_of_leader;
  const auto add = [&](const Value& value, const Node* move) {
    if (!flow.bytes.contains(value)) return;
    const auto [found, is_new] = group_of_leader.try_emplace(ties.leader_of(value), groups.size());
    if (is_new) groups.emplace_back();
    GroupMember member{found->second};
    TensorGroup& group = groups[member.group];
    if (move != nullptr) {
      follow_channels(*move, members, member);
    } else {
      group.sources.push_back(value);
      const auto guess = guesses.find(value);
      if (guess != guesses.end() && value.shape()[guess->second].is_static()) {
        member.channel_dimension = guess->second;
        member.slots.resize(value.extents()[guess->second]);
        for (size_t& slot : member.slots) slot = group.slot_count++;
      }
    }
    group.has_channels = group.has_channels && member.channel_dimension && !member.slots.empty();
    members.emplace(value, std::move(member));
  };
  for (const Value& input : block.parameters) add(input, nullptr);
  for (const Node& node : block.nodes) {
    for (const Value& output : node.outputs)
      add(output, moved_values(node).empty() ? nullptr : &node);
  }

  for (const Layer& layer : layers) {
    const GroupMember& data = members.at(layer.data.source());
    if (data.channel_dimension != layer.channel_dimension) groups[data.group].has_channels = false;
  }
  for (auto& [value, member] : members) {
    if (groups[member.group].has_channels) continue;
    groups[member.group].slot_count = 1;
    member = {member.group, std::nullopt, {0}};
  }
}

}  // namespace ingot
