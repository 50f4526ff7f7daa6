#include "graph/pipeline.h"

#include "graph/analysis/attention.h"
#include "graph/passes/passes.h"
#include "graph/tasks/lowering.h"
#include "graph/tasks/memory_plan.h"

namespace ingot {
namespace {

void apply_everywhere(Block& block, const std::function<void(Block&)>& pass) {
  for (Node& node : block.nodes) {
    for (Block* inner : blocks_of(node)) apply_everywhere(*inner, pass);
  }
  pass(block);
}

}  // namespace

Program build_program(Graph graph, const PassObserver& observer,
                      const PipelineExtensions& extensions) {
  const auto run = [&](std::string_view name, const std::function<void(Block&)>& pass) {
    apply_everywhere(graph.body, pass);
    if (observer) observer(name, graph);
  };
  verify(graph);

  // Fusion counts readers, so dead and doubled ones go first.
  run("remove_dead_nodes", remove_dead_nodes);
  run("merge_common_nodes", merge_common_nodes);
  // Before views are inlined, which would hide that an operand is a constant.
  int64_t folded = 0;
  run("fold_constant_weights", [&](Block& block) { fold_constant_weights(block, folded); });
  // While upsampling and concatenation are still nodes of their own.
  run("sink_upsampling", sink_upsampling);
  run("inline_views", inline_views);
  // Once the slices are inlined, the range of each index shows which rows are read.
  run("shorten_selections", shorten_selections);
  // A map is cheapest as an epilogue, on values still in registers, so that has first pick.
  run("fuse_epilogues", fuse_epilogues);
  // Once a model's own normalisation has joined the conversion.
  run("inline_frame_conversions", inline_frame_conversions);
  run("inline_maps", inline_maps);
  // Needs the whole epilogue in one body.
  run("fold_scales_into_weights", fold_scales_into_weights);
  if (extensions.before_lowering) extensions.before_lowering(graph);
  verify(graph);

  Program program = lower_to_program(graph);
  fuse_attention(program, [&](const Task& task) {
    return extensions.is_attention ? extensions.is_attention(task)
                                   : match_softmax_attention(task.stages).has_value();
  });
  if (extensions.before_memory_plan) extensions.before_memory_plan(program);
  plan_memory(program);
  return program;
}

}  // namespace ingot
