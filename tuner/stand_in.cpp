#include "tuner/stand_in.h"

#include <algorithm>
#include <map>
#include <unordered_set>

namespace ingot {
namespace {

// Smaller constants save little, and may be limits or scales that a model needs as they are.
constexpr int64_t kSmallestWeights = int64_t{1} << 16;

using Weights = std::unordered_set<Value>;

bool is_weights(const Value& value) {
  return value.is_constant() && is_float(value.dtype()) && value.count() >= kSmallestWeights;
}

// The bytes of those of the task's weights that `seen` lacked.
int64_t add_weights(const Task& task, Weights& seen) {
  int64_t bytes = 0;
  for (const Value& input : task.inputs) {
    if (is_weights(input) && seen.insert(input).second)
      bytes += input.count() * size_of(input.dtype());
  }
  return bytes;
}

// `task` with the weights of an equal one.
Task with_weights_of(const Task& donor, const Task& task) {
  return replace_inputs(task, [&](const Value& input) {
    const auto position = std::ranges::find(task.inputs, input) - task.inputs.begin();
    return is_weights(input) ? donor.inputs[position] : input;
  });
}

}  // namespace

StandIn make_stand_in(std::vector<Program> programs, int64_t budget_bytes) {
  std::map<std::string, const Task*> firsts;
  Weights real;
  Weights kept;
  int64_t real_bytes = 0;
  int64_t kept_bytes = 0;
  const auto visit = [&](Task& task) {
    const Task* first = firsts.try_emplace(key_of(task), &task).first->second;
    real_bytes += add_weights(task, real);
    if (kept_bytes >= budget_bytes && first != &task) task = with_weights_of(*first, task);
    kept_bytes += add_weights(task, kept);
  };
  for (Program& program : programs) for_each_task(program.body, visit);
  return {std::move(programs),
          kept_bytes > 0 ? static_cast<double>(real_bytes) / static_cast<double>(kept_bytes) : 1};
}

}  // namespace ingot
