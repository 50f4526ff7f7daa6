#include "graph/tasks/program.h"

#include "support/error.h"
#include "support/overloaded.h"

namespace ingot {
namespace {

// `Body` is a list of instructions, const or not.
template <typename Body, typename Visit>
void visit_tasks(Body& body, const Visit& visit) {
  for (auto& instruction : body) {
    if (auto* task = std::get_if<Task>(&instruction.action)) {
      visit(*task);
    } else if (auto* branch = std::get_if<Branch>(&instruction.action)) {
      visit_tasks(branch->then_body, visit);
      visit_tasks(branch->else_body, visit);
    } else if (auto* repeat = std::get_if<Repeat>(&instruction.action)) {
      visit_tasks(repeat->body, visit);
    }
  }
}

std::string describe_place(const Program& program, const Value& value) {
  const Placement& place = program.placements.at(value);
  const int64_t offset = place.fixed_offset() * size_of(value.dtype());
  const auto arena = program.arena_offsets.find(place.root);
  return arena == program.arena_offsets.end() ? fmt::format("{} + {}", place.root.name(), offset)
                                              : fmt::format("arena + {}", arena->second + offset);
}

std::string describe(const Program& program, const std::vector<Instruction>& body) {
  const Overloaded print{
      [&](const Task& task) {
        return fmt::format("task {} at {} {{\n{}}}\n", summarize(task),
                           describe_place(program, task.outputs().back()), to_string(task));
      },
      [&](const Copy& copy) {
        return fmt::format("copy {} to {}{}\n", copy.from.name(), copy.to.name(),
                           copy.slot ? "[" + copy.slot.name() + "]" : "");
      },
      [&](const Check& check) {
        return fmt::format("require {}\n", check.require.condition.name());
      },
      [&](const Branch& branch) {
        return fmt::format("if {} {{\n{}}} else {{\n{}}}\n", branch.condition.name(),
                           describe(program, branch.then_body),
                           describe(program, branch.else_body));
      },
      [&](const Repeat& repeat) {
        return fmt::format("for {} < {} while {} {{\n{}}}\n", repeat.counter.name(),
                           repeat.trip_count.name(), repeat.condition.name(),
                           describe(program, repeat.body));
      }};
  std::string text;
  for (const Instruction& instruction : body) text += std::visit(print, instruction.action);
  return text;
}

}  // namespace

std::vector<TaskGroup> group_tasks(const std::vector<Program>& programs) {
  std::vector<TaskGroup> groups;
  std::unordered_map<std::string, size_t> positions;
  for (const Program& program : programs) {
    for_each_task(program.body, [&](const Task& task) {
      const auto [entry, is_new] = positions.try_emplace(key_of(task), groups.size());
      if (is_new) groups.push_back({entry->first, &task, 0});
      ++groups[entry->second].count;
    });
  }
  return groups;
}

std::string to_string(const Program& program) {
  return fmt::format("arena of {} bytes\n{}", program.arena_bytes, describe(program, program.body));
}

void for_each_task(const std::vector<Instruction>& body,
                   const std::function<void(const Task&)>& visit) {
  visit_tasks(body, visit);
}

void for_each_task(std::vector<Instruction>& body, const std::function<void(Task&)>& visit) {
  visit_tasks(body, visit);
}

std::unordered_map<Value, int> count_readers(Program& program) {
  std::unordered_map<Value, int> readers;
  for (const Value& output : program.outputs) ++readers[output];
  for (const auto& [value, place] : program.placements) {
    if (place.root != value) ++readers[place.root];
  }
  for_each_body(program.body, [&](const std::vector<Instruction>& body) {
    for (const Instruction& instruction : body) {
      if (const auto* copy = std::get_if<Copy>(&instruction.action)) ++readers[copy->from];
      if (const auto* task = std::get_if<Task>(&instruction.action)) {
        for (const Value& input : task->inputs) ++readers[input];
      }
    }
  });
  return readers;
}

void for_each_body(std::vector<Instruction>& body,
                   const std::function<void(std::vector<Instruction>&)>& visit) {
  visit(body);
  for (Instruction& instruction : body) {
    if (auto* branch = std::get_if<Branch>(&instruction.action)) {
      for_each_body(branch->then_body, visit);
      for_each_body(branch->else_body, visit);
    } else if (auto* repeat = std::get_if<Repeat>(&instruction.action)) {
      for_each_body(repeat->body, visit);
    }
  }
}

}  // namespace ingot
