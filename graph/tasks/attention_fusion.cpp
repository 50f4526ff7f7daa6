#include "graph/tasks/attention_fusion.h"

#include <algorithm>

namespace ingot {
namespace {

using Body = std::vector<Instruction>;

class AttentionFuser {
 public:
  AttentionFuser(Program& program, const AttentionTest& pays)
      : program_(program), pays_(pays), readers_(count_readers(program)) {}

  void fuse(Body& body) {
    positions_.clear();
    stretches_.clear();
    for (size_t i = 0, stretch = 0; i < body.size(); ++i) {
      const auto* task = std::get_if<Task>(&body[i].action);
      if (task != nullptr) record_reader(*task, i);
      const bool goes_on = task != nullptr || std::holds_alternative<Check>(body[i].action);
      stretches_.push_back(goes_on ? stretch : ++stretch);
    }
    // Tasks keep their positions until the end, so that a long body takes linear time.
    is_absorbed_.assign(body.size(), false);
    for (size_t first = 0; first < body.size(); ++first) {
      if (!is_absorbed_[first] && is_contraction(body[first])) fuse_chain(body, first);
    }
    Body rest;
    for (size_t i = 0; i < body.size(); ++i) {
      if (!is_absorbed_[i]) rest.push_back(std::move(body[i]));
    }
    body = std::move(rest);
  }

 private:
  static bool is_contraction(const Instruction& instruction) {
    const auto* task = std::get_if<Task>(&instruction.action);
    return task != nullptr && task->is<Contraction>();
  }

  void record_reader(const Task& task, size_t position) {
    for (const Value& input : task.inputs) positions_[input] = position;
  }

  // The only reader of what the task at `position` computes, if just tasks lie between the two.
  std::optional<size_t> sole_reader(const Body& body, size_t position) {
    const std::vector<Value>& outputs = std::get<Task>(body[position].action).outputs();
    const Value& value = outputs[0];
    if (outputs.size() > 1 || readers_[value] != 1 || program_.placements.at(value).root != value)
      return std::nullopt;
    const auto reader = positions_.find(value);
    if (reader == positions_.end() || reader->second <= position ||
        stretches_[reader->second] != stretches_[position])
      return std::nullopt;
    return reader->second;
  }

  void fuse_chain(Body& body, size_t first) {
    constexpr size_t kLongestChain = 5;
    // A task that reads many products would be joined to each of them in turn.
    constexpr size_t kMostInputs = 64;
    std::vector<size_t> chain = {first};
    Task task = std::get<Task>(body[first].action);
    do {
      const std::optional<size_t> next = sole_reader(body, chain.back());
      if (!next || chain.size() == kLongestChain) return;
      const Task& reader = std::get<Task>(body[*next].action);
      if (reader.inputs.size() > kMostInputs) return;
      chain.push_back(*next);
      task = merge_tasks(task, reader, reader.structure);
    } while (!is_contraction(body[chain.back()]));
    // Two contractions in a row have tiles that suit each better.
    if (chain.size() == 2) return;
    auto attention = match_attention(task.stages, std::get<Contraction>(task.structure));
    if (!attention || !pays_(*attention)) return;
    task.structure = std::move(*attention);

    record_reader(task, chain.back());
    body[chain.back()].action = std::move(task);
    chain.pop_back();
    for (const size_t position : chain) is_absorbed_[position] = true;
  }

  const Program& program_;
  const AttentionTest& pays_;
  std::unordered_map<Value, int> readers_;

  // Of the body in hand: where each value is read, and by position, how many copies, branches
  // and loops come before.
  std::unordered_map<Value, size_t> positions_;
  std::vector<size_t> stretches_;
  std::vector<bool> is_absorbed_;
};

}  // namespace

void fuse_attention(Program& program, const AttentionTest& pays) {
  AttentionFuser fuser(program, pays);
  for_each_body(program.body, [&](Body& body) { fuser.fuse(body); });
}

}  // namespace ingot
