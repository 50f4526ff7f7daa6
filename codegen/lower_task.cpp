#include "codegen/lower_task.h"

#include <array>

#include "codegen/templates/algorithms/algorithms.h"
#include "codegen/templates/template.h"
#include "support/error.h"

namespace ingot {
namespace {

struct Template {
  const char* name;
  int version;
  bool (*emit)(TemplateContext&);
};

// The most special first. Raise a version when recorded answers lose their meaning; a new choice
// or option needs no new version.
constexpr auto kTemplates = std::to_array<Template>({
    {"contraction", 1, emit_contraction},
    {"window", 1, emit_window},
    {"rows", 1, emit_rows},
    {"generic", 1, emit_generic},
    {"scatter", 1, emit_scatter},
    {"scan", 1, emit_scan},
    {"sort", 1, emit_arg_sort},
    {"nms", 1, emit_non_max_suppression},
});

// Keeps the data of constants from being folded into a kernel that other tasks will share.
Task without_constant_data(Task task) {
  std::unordered_map<Value, Value> blanks;
  for (Value& input : task.inputs) {
    if (!input.is_constant()) continue;
    const Value blank(input.name(), Tensor(input.dtype(), input.extents(), nullptr));
    task.strides[blank] = task.strides.at(input);
    blanks.emplace(input, blank);
    input = blank;
  }
  for (Node& stage : task.stages) {
    stage = replace_inputs(std::move(stage), [&](const Value& value) {
      return blanks.contains(value) ? blanks.at(value) : value;
    });
  }
  return task;
}

}  // namespace

Kernel lower_task(const Task& task, const Target& target, const AlgorithmLimits& limits,
                  Chooser& chooser) {
  const Task blank = without_constant_data(task);
  KernelBuilder builder(blank);
  TemplateContext context{blank, target, limits, chooser, builder};
  for (const Template& candidate : kTemplates) {
    if (!candidate.emit(context)) continue;
    Kernel kernel = std::move(builder).finish();
    kernel.template_name = candidate.name;
    kernel.template_version = candidate.version;
    verify(kernel);
    return kernel;
  }
  bug("no template takes the task\n{}", to_string(task));
}

}  // namespace ingot
