#include "codegen/cuda/pipeline.h"

#include "codegen/cuda/templates/templates.h"
#include "graph/precision/half_storage.h"

namespace ingot::cuda {
namespace {

using Body = std::vector<Instruction>;

// Every buffer starts at a multiple of 16 bytes, but a piece of a concatenation may not.
void mark_unaligned(Body& body, const Placements& placements) {
  for (Instruction& instruction : body) {
    auto* task = std::get_if<Task>(&instruction.action);
    if (task == nullptr) continue;
    std::vector<Value> values = task->inputs;
    values.insert(values.end(), task->outputs().begin(), task->outputs().end());
    for (const Value& value : values) {
      if (!value.is_constant() && placements.at(value).offset * size_of(value.dtype()) % 16 != 0) {
        task->unaligned.push_back(value);
      }
    }
  }
}

}  // namespace

PipelineExtensions pipeline_extensions(const Gpu& gpu) {
  return {[gpu](Graph& graph) {
            if (gpu.half_precision) store_operands_as_half(graph.body);
          },
          [gpu](const Task& task) { return is_attention(task, gpu); },
          [](Program& program) {
            for_each_body(program.body,
                          [&](Body& body) { mark_unaligned(body, program.placements); });
          }};
}

}  // namespace ingot::cuda
