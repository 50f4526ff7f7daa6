#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/analysis/structure.h"

namespace ingot {

/// What one kernel computes: a small DAG of nodes, with the layout of the tensors at its edge.
struct Task {
  /// In order. What is not among outputs() is never seen outside.
  std::vector<Node> stages;
  Structure structure;
  /// What the stages read from outside, constants too, in order of first use.
  std::vector<Value> inputs;
  /// The strides, in elements, of each input and output.
  std::unordered_map<Value, Indices> strides;
  /// For pieces of a concatenation: the part of their place that is known only at run time, in
  /// elements after the address that the kernel is given.
  std::unordered_map<Value, Expr> offsets;
  /// The inputs and outputs that start within a block of 16 bytes. Known only where a back end
  /// asks.
  std::vector<Value> unaligned;
  /// Rules out Winograd's and Strassen's algorithms; see codegen/cpu/direct_sums.h.
  bool needs_direct_sums = false;
  /// Whether the first stage only decodes the weights; see codegen/cpu/block_codes.h.
  bool decodes_weights = false;
  /// Whether another task reads the packed weights too, so that no schedule may change the packing.
  bool has_tied_weights = false;

  const std::vector<Value>& outputs() const {
    const auto* group = std::get_if<SideBySide>(&structure);
    return group != nullptr ? group->outputs : stages.back().outputs;
  }
  Expr offset_of(const Value& value) const {
    return offsets.contains(value) ? offsets.at(value) : Expr(0);
  }

  template <typename Kind>
  bool is() const {
    return std::holds_alternative<Kind>(structure);
  }
};

/// A task of `stages` with every tensor row-major.
Task make_task(std::vector<Node> stages, Structure structure);
Task make_task(const Node& node);

/// The stages of both as one task.
Task merge_tasks(const Task& first, const Task& second, Structure structure);

/// Every symbol of its stages, strides and offsets.
std::vector<Expr> symbols_of(const Task& task);
/// Once strides and offsets are set: makes inputs of the symbols that only they have.
void add_symbols_to_inputs(Task& task);

/// `task`, reading `replace(input)` in place of each input. A replacement has the same type and
/// shape.
Task replace_inputs(Task task, const std::function<Value(const Value&)>& replace);

/// Equal for tasks that differ only in names and in the data of their constants, in any model.
std::string key_of(const Task& task);

/// Arithmetic operations by the task's definition: as a size, and at typical sizes.
Expr flop_of(const Task& task);
inline int64_t count_flop(const Task& task) { return typical(flop_of(task)); }

/// The model's nodes that the task stands for, each once.
std::vector<std::string> origins_of(const Task& task);

/// Why the task, or its heaviest stage, gets plain loops. Null if it has a structure of its own.
const Miss* miss_of(const Task& task);

/// One line for tables, such as "contraction 1x64x80x80 over 64x3x3".
std::string summarize(const Task& task);

std::string to_string(const Task& task);

}  // namespace ingot
