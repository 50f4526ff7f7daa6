#include "codegen/lower_task.h"

#include "codegen/backends.h"
#include "graph/pipeline.h"
#include "graph/precision/byte_storage.h"
#include "support/error.h"

namespace ingot {
namespace {

// Keeps the data of constants from being folded into a kernel that other tasks will share.
Task without_constant_data(const Task& task) {
  return replace_inputs(task, [](const Value& input) {
    if (!input.is_constant()) return input;
    return Value(input.name(), Tensor(input.dtype(), input.extents(), nullptr));
  });
}

Kernel lower_by(const Backend& backend, const Task& task, const Target& target,
                const AlgorithmLimits& limits, Chooser& chooser, const Packing& packing) {
  KernelBuilder builder(task);
  TemplateContext context{task, target, limits, chooser, builder, packing};
  for (const Template& candidate : backend.templates()) {
    if (!candidate.emit(context)) continue;
    Kernel kernel = backend.legalize(std::move(builder).finish(), target);
    kernel.device = backend.device();
    kernel.template_name = candidate.name;
    kernel.template_version = candidate.version;
    verify(kernel);
    return kernel;
  }
  if (backend.host() == nullptr) bug("no template takes the task\n{}", to_string(task));
  // What a device leaves to its host is not tuned.
  Chooser defaults;
  return lower_by(*backend.host(), task, target, limits, defaults, {});
}

// Each level of a library has an arrangement of its own.
std::string arrangement_prefix(const Target& target) {
  return fmt::format("ingot.arrangement.{}.", target.cpu);
}

}  // namespace

Program build_program(Graph graph, const Target& target, const AlgorithmLimits& limits,
                      Chooser& arranger) {
  const Backend& backend = backend_for(target);
  compute_on_bytes(graph, backend.byte_type(target));
  optimize_graph(graph);
  backend.adapt_graph(graph, target, arranger);
  Program program = make_program(
      graph, [&](const Attention& attention) { return backend.attention_pays(attention, target); },
      arranger.lazy_flag("planar_few_channels", false));
  backend.adapt_tasks(program, graph, target, limits, arranger);
  for (const Choice& choice : arranger.choices()) {
    if (const int64_t answer = arranger.answers().at(choice.name); answer != choice.preferred)
      program.metadata[arrangement_prefix(target) + choice.name] = std::to_string(answer);
  }
  return program;
}

Program build_program(Graph graph, const Target& target, const AlgorithmLimits& limits) {
  Chooser defaults;
  return build_program(std::move(graph), target, limits, defaults);
}

Schedule recorded_arrangement(const std::vector<std::pair<std::string, std::string>>& metadata,
                              const Target& target) {
  const std::string prefix = arrangement_prefix(target);
  Schedule arrangement;
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(prefix)) arrangement[key.substr(prefix.size())] = value == "0" ? 0 : 1;
  }
  return arrangement;
}

Kernel lower_task(const Task& task, const Target& target, const AlgorithmLimits& limits,
                  Chooser& chooser) {
  return lower_task_sharing(task, target, limits, chooser, {});
}

Kernel lower_task_sharing(const Task& task, const Target& target, const AlgorithmLimits& limits,
                          Chooser& chooser, const Packing& packing) {
  return lower_by(backend_for(target), without_constant_data(task), target, limits, chooser,
                  packing);
}

ObjectCode build_object(const Kernel& kernel, const std::string& symbol, const Target& target,
                        const Listings& listings) {
  return backend_of(kernel, target).build_object(kernel, symbol, target, listings);
}

}  // namespace ingot
