#include "graph/pipeline.h"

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

void optimize_graph(Graph& graph, const PassObserver& observer) {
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
}

Program make_program(const Graph& graph, const AttentionTest& attention_pays,
                     const std::function<bool()>& keeps_planes) {
  verify(graph);
  Program program = lower_to_program(graph, keeps_planes);
  // After layout, so that the operands lie as they would for two contractions.
  fuse_attention(program, attention_pays);
  plan_memory(program);
  return program;
}

}  // namespace ingot
