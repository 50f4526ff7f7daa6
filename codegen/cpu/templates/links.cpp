// Anchors as parts of a larger kernel.

#include <algorithm>

#include "codegen/cpu/templates/templates.h"
#include "support/error.h"

namespace ingot::cpu {
namespace {

Task task_of(const Link& link, const Task& whole) {
  const Node& stage = *std::ranges::find(whole.stages, link.output, &Node::output);
  Task task =
      std::visit([&](const auto& anchor) { return make_task({stage}, anchor); }, link.anchor);
  task.needs_direct_sums = whole.needs_direct_sums;
  return task;
}

}  // namespace

void emit_link(const TemplateContext& whole, const Link& link, size_t number, int threads,
               bool reads_from_cache) {
  Task task = task_of(link, whole.task);
  // Only tensors with strides are fetched ahead.
  if (reads_from_cache) task.strides.clear();
  Target target = whole.target;
  target.threads = threads;
  Chooser chooser([&](const Choice& choice) {
    const std::string name = fmt::format("link{}_{}", number, choice.name);
    return whole.chooser.choose(name, choice.options, choice.preferred);
  });
  // Strassen's algorithm pairs rows that a band may part.
  AlgorithmLimits limits = whole.limits;
  limits.fast_algorithms = std::min(limits.fast_algorithms, FastAlgorithms::Safe);
  const Packing free;
  TemplateContext context{task, target, limits, chooser, whole.builder, free};
  if (!emit_contraction(context)) emit_window(context);
}

bool emit_side_by_side(TemplateContext& context) {
  const auto* group = std::get_if<SideBySide>(&context.task.structure);
  if (group == nullptr) return false;
  const int share = std::max(context.target.threads / static_cast<int>(group->links.size()), 1);
  context.builder.side_by_side(
      group->links.size(), [&](size_t i) { emit_link(context, group->links[i], i, share, false); });
  return true;
}

}  // namespace ingot::cpu
