#include "codegen/cpu/side_by_side.h"

#include <algorithm>
#include <unordered_set>

#include "codegen/cpu/chains.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kMostFlopPerThread = 20'000'000;
constexpr int kMostLinks = 4;
// A task that moves far ahead keeps its result in memory for longer.
constexpr size_t kFarthestMove = 64;

std::optional<Link> small_link_of(const Task& task, const Target& target) {
  return anchor_of(task.structure) != nullptr &&
                 count_flop(task) <= kMostFlopPerThread * target.threads
             ? link_of(task, target)
             : std::nullopt;
}

// The positions of later tasks that could run with the one at `first`, and take about as long.
std::vector<size_t> find_companions(const Program& program, const std::vector<Instruction>& body,
                                    size_t first, const Target& target) {
  const Task& leader = std::get<Task>(body[first].action);
  const int64_t flop = count_flop(leader);
  std::unordered_set<Value> unfinished;
  const auto is_ready = [&](const Value& input) {
    return input.is_constant() || !unfinished.contains(program.placements.at(input).root);
  };
  std::vector<size_t> companions;
  for (size_t i = first; i < std::min(body.size(), first + kFarthestMove); ++i) {
    const auto* task = std::get_if<Task>(&body[i].action);
    if (task == nullptr || std::ssize(companions) + 1 == std::min(target.threads, kMostLinks))
      break;
    if (i > first && std::ranges::all_of(task->inputs, is_ready) &&
        task->needs_direct_sums == leader.needs_direct_sums && small_link_of(*task, target) &&
        2 * std::max(flop, count_flop(*task)) <= 3 * std::min(flop, count_flop(*task))) {
      companions.push_back(i);
    }
    for (const Value& output : task->outputs())
      unfinished.insert(program.placements.at(output).root);
  }
  return companions;
}

}  // namespace

void put_side_by_side(Program& program, const Target& target,
                      const std::function<bool()>& is_wanted) {
  if (target.threads == 1) return;
  // Only the outermost body, where every value is written once.
  std::vector<Instruction>& body = program.body;
  for (size_t first = 0; first < body.size(); ++first) {
    auto* task = std::get_if<Task>(&body[first].action);
    const auto link = task != nullptr ? small_link_of(*task, target) : std::nullopt;
    if (!link) continue;
    const std::vector<size_t> companions = find_companions(program, body, first, target);
    if (!companions.empty() && !is_wanted()) return;

    SideBySide group{{*link}, {link->output}};
    for (size_t taken = 0; const size_t position : companions) {
      const auto next = body.begin() + static_cast<ptrdiff_t>(position - taken++);
      const Task& companion = std::get<Task>(next->action);
      group.links.push_back(link_of(companion, target).value());
      group.outputs.push_back(companion.outputs()[0]);
      *task = merge_tasks(*task, companion, group);
      body.erase(next);
    }
  }
}

}  // namespace ingot::cpu
