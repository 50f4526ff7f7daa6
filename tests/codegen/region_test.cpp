// A caller that owns the parallel loop can chain regions through scratch memory.

#include <deque>

#include "codegen/cpu/templates/templates.h"
#include "codegen/template_cases.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

TEST(Region, WritesWhereItsCallerKeepsTheResult) {
  Case c(1);
  const Graph graph =
      finish(c.builder, {c.convolve(c.convolve(c.input({1, 8, 6, 6}), 24, 1), 16, 1)});
  const std::vector<Node>& nodes = graph.body.nodes;
  const Task task = make_task(nodes, Loops{});
  KernelBuilder builder(task);
  Chooser first_choices;
  Chooser second_choices;
  const Target target = parse_target("native -num-cores=1");

  std::vector<cpu::Region> regions;
  std::deque<TemplateContext> contexts;
  const AlgorithmLimits limits;
  const Packing free;
  for (const Node& node : nodes) {
    const auto contraction = match_contraction(*node.as<Compute>());
    if (!contraction) continue;
    const Value& output = node.output();
    if (&node != &nodes.back()) {
      const Value band = builder.private_scratch("band", output.dtype(), output.count());
      builder.give_storage(output, [=](const Indices& i) {
        return KernelBuilder::Location{band, flatten(i, {0, 1, 6 * 24, 24})};
      });
    }
    contexts.push_back(
        {task, target, limits, regions.empty() ? first_choices : second_choices, builder, free});
    regions.push_back(cpu::contraction_region(contexts.back(), *contraction, output));
  }
  ASSERT_EQ(regions.size(), 2);
  builder.parallel({1}, [&](const Indices& /*item*/) {
    for (const cpu::Region& region : regions) {
      ASSERT_EQ(product(region.rows.counts()) * typical(region.column_blocks), 1);
      region.emit({{}, Indices(region.rows.extents.size(), 0), 0});
    }
  });

  const Kernel kernel = std::move(builder).finish();
  verify(kernel);
  EXPECT_EQ(kernel.phases.size(), 1);
  EXPECT_EQ(kernel.shared_scratch_bytes, 0);
  const std::string text = to_string(kernel);
  const size_t read = text.find("(band[");
  EXPECT_NE(read, std::string::npos) << text;
  EXPECT_LT(text.find("  band["), read) << text;
}

}  // namespace
}  // namespace ingot
