#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/precision/quantizer/byte_flow.h"

namespace ingot {

/// Tensors that moves tie together. They share a scale and a zero point, which keeps a Concat free.
struct TensorGroup {
  /// The tensors that are rounded, in the graph's order.
  std::vector<Value> sources;
  /// Whether each channel can be followed from its source to every layer that reads it. Only then
  /// can it have a factor of its own.
  bool has_channels = true;
  /// A slot is a channel of a source. A group without channels has one slot for everything.
  size_t slot_count = 0;
};

/// Where a tensor stands in its group.
struct GroupMember {
  size_t group = 0;
  /// None in a group without channels.
  std::optional<int> channel_dimension;
  /// By channel.
  std::vector<size_t> slots;

  size_t slot_of(int64_t channel) const { return slots[channel_dimension ? channel : 0]; }
};

/// The groups of all tensors that can be bytes. They do not depend on which layers stay float.
struct TensorGroups {
  TensorGroups(const Block& block, const std::vector<Layer>& layers);

  /// With every layer in int8.
  ByteFlow flow;
  std::vector<TensorGroup> groups;
  std::unordered_map<Value, GroupMember> members;
};

}  // namespace ingot
