#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "graph/tasks/task.h"

namespace ingot {

struct Instruction;

/// Copies a static, row-major value. With a `slot` (an int64 scalar), into that row of `to`.
struct Copy {
  Value from;
  Value to;
  Value slot;
};

struct Branch {
  Value condition;
  std::vector<Instruction> then_body;
  std::vector<Instruction> else_body;
};

/// for (counter = 0; counter < trip_count && condition; ++counter) body.
struct Repeat {
  Value counter;
  Value trip_count;
  Value condition;
  int64_t max_iterations = 0;
  std::vector<Instruction> body;
  std::vector<std::string> origins;
};

struct Check {
  Require require;
  std::vector<std::string> origins;
};

struct Instruction {
  std::variant<Task, Copy, Branch, Repeat, Check> action;
};

/// Where a value lies within the buffer of its `root`, which is itself unless it is a piece of a
/// concatenation. In elements.
struct Placement {
  Value root;
  Expr offset = 0;
  Indices strides;

  /// The part of the offset that goes into the address, and is the same in every run.
  int64_t fixed_offset() const { return offset.as_integer().value_or(0); }
};

using Placements = std::unordered_map<Value, Placement>;

/// A graph, fused into tasks and given its storage. Unlike in a graph, a value is a place, and may
/// be written more than once. Inputs and outputs are distinct, row-major roots,
/// but for a state that grows in place.
struct Program {
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  std::map<std::string, std::string> metadata;

  Value seed;
  std::vector<Instruction> body;
  /// Every value that is not a constant.
  Placements placements;
  /// The byte offset of each root that is neither an input nor an output.
  std::unordered_map<Value, int64_t> arena_offsets;
  int64_t arena_bytes = 0;
};

/// Equal tasks, which share a kernel.
struct TaskGroup {
  std::string key;
  /// The first of them. Points into the programs.
  const Task* task = nullptr;
  int count = 0;
};

/// In order of first appearance.
std::vector<TaskGroup> group_tasks(const std::vector<Program>& programs);

std::string to_string(const Program& program);

/// Visits the tasks of `body`, and of its branches and loops, in order.
void for_each_task(const std::vector<Instruction>& body,
                   const std::function<void(const Task&)>& visit);
void for_each_task(std::vector<Instruction>& body, const std::function<void(Task&)>& visit);

/// How many tasks and copies read each value. The user counts as a reader of an output, and each
/// piece as one of its concatenation.
std::unordered_map<Value, int> count_readers(Program& program);

/// Visits `body`, then the bodies of its branches and loops.
void for_each_body(std::vector<Instruction>& body,
                   const std::function<void(std::vector<Instruction>&)>& visit);

}  // namespace ingot
