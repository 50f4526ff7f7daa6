#include "graph/tasks/memory_plan.h"

#include <algorithm>
#include <bitset>
#include <tuple>
#include <unordered_set>

#include "support/arithmetic.h"

namespace ingot {
namespace {

constexpr int64_t kAlignment = 64;

struct Lifetime {
  Value root;
  int64_t first;
  int64_t last;

  int64_t bytes() const {
    return round_up(std::max<int64_t>(root.count(), 1) * size_of(root.dtype()), kAlignment);
  }
};

// Numbers the instructions in program order and finds when each arena buffer is first and last
// used.
class Liveness {
 public:
  /// What instruction i touches lives at least until `held_until[i]`, if that is given.
  Liveness(const Program& program, std::vector<int64_t> held_until)
      : program_(program), held_until_(std::move(held_until)) {
    external_.insert(program.inputs.begin(), program.inputs.end());
    external_.insert(program.outputs.begin(), program.outputs.end());
    // The runtime writes these before the run.
    for (const Value& input : program.inputs) touch(input);
    touch(program.seed);
    visit(program.body);
    ++now_;
    for (const Value& output : program.outputs) touch(output);
  }

  /// In order of first use.
  const std::vector<Lifetime>& lifetimes() const { return lifetimes_; }

 private:
  void touch(const Value& value) {
    if (!value || value.is_constant()) return;
    for (const Dim& dim : value.shape()) {
      for (const Expr& symbol : symbols_in(dim.extent())) touch(symbol.source());
    }
    const Value& root = program_.placements.at(value).root;
    if (external_.contains(root)) return;
    const auto [entry, is_new] = positions_.try_emplace(root, lifetimes_.size());
    if (is_new) lifetimes_.push_back({root, now_, now_});
    int64_t& last = lifetimes_[entry->second].last;
    last = std::max(last, now_ < std::ssize(held_until_) ? held_until_[now_] : now_);
    touched_.push_back(entry->second);
  }

  void visit(const std::vector<Instruction>& body) {
    for (const Instruction& instruction : body) {
      ++now_;
      if (const auto* task = std::get_if<Task>(&instruction.action)) {
        for (const Value& value : task->inputs) touch(value);
        for (const Value& value : task->outputs()) touch(value);
      } else if (const auto* copy = std::get_if<Copy>(&instruction.action)) {
        for (const Value& value : {copy->from, copy->to, copy->slot}) touch(value);
      } else if (const auto* check = std::get_if<Check>(&instruction.action)) {
        touch(check->require.condition);
      } else if (const auto* branch = std::get_if<Branch>(&instruction.action)) {
        touch(branch->condition);
        visit(branch->then_body);
        visit(branch->else_body);
      } else {
        visit(std::get<Repeat>(instruction.action));
      }
    }
  }

  // What a loop takes from before it, or fills row by row, lives through all of its iterations.
  void visit(const Repeat& repeat) {
    const int64_t start = now_;
    const size_t first_touch = touched_.size();
    for (const Value& value : {repeat.counter, repeat.trip_count, repeat.condition}) touch(value);
    for (const Instruction& instruction : repeat.body) {
      const auto* copy = std::get_if<Copy>(&instruction.action);
      if (copy != nullptr && copy->slot) touch(copy->to);
    }
    visit(repeat.body);
    for (size_t i = first_touch; i < touched_.size(); ++i) {
      Lifetime& lifetime = lifetimes_[touched_[i]];
      if (lifetime.first <= start) lifetime.last = now_;
    }
  }

  const Program& program_;
  std::vector<int64_t> held_until_;
  std::unordered_set<Value> external_;
  std::unordered_map<Value, size_t> positions_;
  std::vector<Lifetime> lifetimes_;
  std::vector<size_t> touched_;
  int64_t now_ = 0;
};

// Hands out the lowest gap that fits, which keeps the part of the arena in use small and cached.
class Arena {
 public:
  int64_t allocate(int64_t bytes) {
    for (const auto& gap : gaps_) {
      const auto [offset, size] = gap;
      if (size < bytes && offset + size < end_) continue;
      gaps_.erase(offset);
      if (size > bytes) gaps_.emplace(offset + bytes, size - bytes);
      end_ = std::max(end_, offset + bytes);
      return offset;
    }
    end_ += bytes;
    return end_ - bytes;
  }

  void release(int64_t offset, int64_t bytes) {
    if (const auto after = gaps_.find(offset + bytes); after != gaps_.end()) {
      bytes += after->second;
      gaps_.erase(after);
    }
    const auto gap = gaps_.emplace(offset, bytes).first;
    if (gap == gaps_.begin()) return;
    if (const auto before = std::prev(gap); before->first + before->second == offset) {
      before->second += bytes;
      gaps_.erase(gap);
    }
  }

  int64_t size() const { return end_; }

 private:
  std::map<int64_t, int64_t> gaps_;
  int64_t end_ = 0;
};

// A buffer of run-time size mostly uses only the start of its room. Such buffers take turns in
// slots that they all start at, so that a run touches few pages however large the bounds are.
void place_in_slots(const std::vector<Lifetime>& lifetimes, Program& program) {
  struct Slot {
    std::vector<const Lifetime*> tenants;
    int64_t typical_bytes = 0;
  };
  std::vector<Slot> slots;
  for (const Lifetime& lifetime : lifetimes) {
    if (lifetime.root.is_static()) continue;
    const int64_t wanted = typical_count(lifetime.root) * size_of(lifetime.root.dtype());
    // The smallest that is large enough, or else the largest.
    const auto misfit = [&](const Slot& slot) {
      return std::tuple(slot.tenants.back()->last >= lifetime.first, slot.typical_bytes < wanted,
                        std::abs(slot.typical_bytes - wanted));
    };
    auto slot = std::ranges::min_element(slots, {}, misfit);
    if (slot == slots.end() || std::get<0>(misfit(*slot))) slot = slots.emplace(slots.end());
    slot->tenants.push_back(&lifetime);
    slot->typical_bytes = std::max(slot->typical_bytes, wanted);
  }
  for (const Slot& slot : slots) {
    const int64_t start = program.arena_bytes;
    for (const Lifetime* tenant : slot.tenants) {
      program.arena_offsets[tenant->root] = start;
      program.arena_bytes = std::max(program.arena_bytes, start + tenant->bytes());
    }
  }
}

// For each instruction, counted from 1: the last that need not wait for it, or itself. Empty for a
// body with control flow.
std::vector<int64_t> last_companions(const Program& program) {
  constexpr size_t kMostInstructions = 4096;
  using Set = std::bitset<kMostInstructions>;
  if (program.body.size() >= kMostInstructions) return {};
  std::vector<int64_t> companions = {0};
  // For each buffer, the tasks that wrote it and all that those waited for.
  std::unordered_map<Value, Set> makers;
  Set settled;
  for (const Instruction& instruction : program.body) {
    if (std::holds_alternative<Branch>(instruction.action) ||
        std::holds_alternative<Repeat>(instruction.action)) {
      return {};
    }
    const size_t number = companions.size();
    companions.push_back(static_cast<int64_t>(number));
    const auto* task = std::get_if<Task>(&instruction.action);
    if (task == nullptr) {
      for (size_t i = 0; i <= number; ++i) settled.set(i);
      continue;
    }
    Set awaited = settled;
    for (const Value& input : task->inputs) {
      if (!input.is_constant()) awaited |= makers[program.placements.at(input).root];
    }
    for (size_t i = 1; i < number; ++i) {
      if (!awaited[i]) companions[i] = companions[number];
    }
    awaited.set(number);
    for (const Value& output : task->outputs())
      makers[program.placements.at(output).root] |= awaited;
  }
  return companions;
}

void place_buffers(Program& program, std::vector<int64_t> held_until) {
  const Liveness liveness(program, std::move(held_until));
  program.arena_offsets.clear();
  Arena arena;
  std::multimap<int64_t, const Lifetime*> live_by_end;
  for (const Lifetime& lifetime : liveness.lifetimes()) {
    if (!lifetime.root.is_static()) continue;
    while (!live_by_end.empty() && live_by_end.begin()->first < lifetime.first) {
      const Lifetime& ended = *live_by_end.extract(live_by_end.begin()).mapped();
      arena.release(program.arena_offsets.at(ended.root), ended.bytes());
    }
    program.arena_offsets[lifetime.root] = arena.allocate(lifetime.bytes());
    live_by_end.emplace(lifetime.last, &lifetime);
  }
  program.arena_bytes = arena.size();
  place_in_slots(liveness.lifetimes(), program);
}

}  // namespace

void plan_memory(Program& program) { place_buffers(program, {}); }

void plan_memory_for_overlap(Program& program) {
  constexpr int64_t kSpareBytes = int64_t{64} << 20;
  const int64_t most = 2 * program.arena_bytes + kSpareBytes;
  place_buffers(program, last_companions(program));
  if (program.arena_bytes > most) plan_memory(program);
}

}  // namespace ingot
