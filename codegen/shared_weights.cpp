#include "codegen/shared_weights.h"

#include <numeric>

#include "graph/analysis/iteration_space.h"
#include "graph/ir/linear_form.h"
#include "support/error.h"

namespace ingot {
namespace {

// Equal for contractions that read the same part of the same weights, with the same columns.
std::string part_read(const Contraction& c, ConstantFingerprints& fingerprints) {
  const Value& source = c.weight.source();
  const LinearForm offset(flatten(c.weight.operands(), row_major_strides(source.extents())));
  return fmt::format("{} from {}, {} columns {} apart, depth {}", fingerprints.of(source),
                     offset.constant(), c.column.bound(), offset.factor_of(c.column.variable),
                     to_string(bounds_of(c.depth)));
}

}  // namespace

std::vector<size_t> find_packing_leaders(const std::vector<Program>& programs,
                                         const std::vector<TaskGroup>& groups,
                                         ConstantFingerprints& fingerprints) {
  std::unordered_map<std::string, size_t> positions;
  for (const TaskGroup& group : groups) positions.emplace(group.key, positions.size());
  std::vector<size_t> leaders(groups.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](size_t group) {
    while (leaders[group] != group) group = leaders[group];
    return group;
  };

  std::unordered_map<std::string, size_t> first_readers;
  const auto visit = [&](const Task& task) {
    const auto* contraction = std::get_if<Contraction>(&task.structure);
    if (contraction == nullptr || !contraction->weight.source().is_constant()) return;
    const std::string weights = part_read(*contraction, fingerprints);
    const size_t group = positions.at(key_of(task));
    size_t lighter = leader_of(group);
    size_t heavier = leader_of(first_readers.try_emplace(weights, group).first->second);
    if (count_flop(*groups[lighter].task) > count_flop(*groups[heavier].task)) {
      std::swap(lighter, heavier);
    }
    leaders[lighter] = heavier;
  };
  for (const Program& program : programs) for_each_task(program.body, visit);
  for (size_t& leader : leaders) leader = leader_of(leader);
  return leaders;
}

}  // namespace ingot
