#include "codegen/lower_task.h"

#include <array>
#include <span>

#include "codegen/cpu/templates/algorithms/algorithms.h"
#include "codegen/cuda/compile.h"
#include "codegen/cuda/templates/templates.h"
#include "codegen/schedule/template.h"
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
    {"attention", 1, emit_attention},
    {"contraction", 1, emit_contraction},
    {"window", 1, emit_window},
    {"rows", 1, emit_rows},
    {"generic", 1, emit_generic},
    {"scatter", 1, emit_scatter},
    {"scan", 1, emit_scan},
    {"sort", 1, emit_arg_sort},
    {"nms", 1, emit_non_max_suppression},
});

constexpr auto kGpuTemplates = std::to_array<Template>({
    {"gpu_attention", 1, cuda::emit_attention},
    {"gpu_contraction", 1, cuda::emit_contraction},
    {"gpu_window", 1, cuda::emit_window},
    {"gpu_rows", 1, cuda::emit_rows},
    {"gpu_generic", 1, cuda::emit_generic},
    {"gpu_scatter", 1, cuda::emit_scatter},
    {"gpu_scan", 1, cuda::emit_scan},
    {"gpu_sort", 1, cuda::emit_arg_sort},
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

std::optional<Kernel> lower_by(std::span<const Template> templates, const Task& task,
                               const Target& target, const AlgorithmLimits& limits,
                               Chooser& chooser) {
  KernelBuilder builder(task);
  TemplateContext context{task, target, limits, chooser, builder};
  for (const Template& candidate : templates) {
    if (!candidate.emit(context)) continue;
    Kernel kernel = std::move(builder).finish();
    kernel.template_name = candidate.name;
    kernel.template_version = candidate.version;
    verify(kernel);
    return kernel;
  }
  return std::nullopt;
}

}  // namespace

Kernel lower_task(const Task& task, const Target& target, const AlgorithmLimits& limits,
                  Chooser& chooser) {
  const Task blank = without_constant_data(task);
  if (auto kernel =
          target.gpu ? lower_by(kGpuTemplates, blank, target, limits, chooser) : std::nullopt) {
    kernel->runs_on_gpu = true;
    return std::move(*kernel);
  }
  // What a GPU leaves to its host is not tuned.
  Chooser defaults;
  std::optional<Kernel> kernel =
      lower_by(kTemplates, blank, target, limits, target.gpu ? defaults : chooser);
  if (!kernel) bug("no template takes the task\n{}", to_string(task));
  return std::move(*kernel);
}

ObjectCode build_object(const Kernel& kernel, const std::string& symbol, const Target& target,
                        ObjectListings listings) {
  return (kernel.runs_on_gpu ? cuda::compile : compile_kernel)(kernel, symbol, target, listings);
}

}  // namespace ingot
