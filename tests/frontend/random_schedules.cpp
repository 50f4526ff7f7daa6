#include "random_schedules.h"

#include <algorithm>

#include "codegen/lower_task.h"
#include "compiler/stages.h"
#include "support/error.h"
#include "support/hash.h"

namespace ingot {
namespace {

/// A number below `count`. It depends on nothing but its arguments, so a task keeps its schedule
/// while the graph around it is shrunk.
size_t draw(uint64_t seed, std::string_view question, size_t count) {
  return checksum(fmt::format("{} {} {}", seed, question, count)) % count;
}

void require_same_bits(const std::vector<Tensor>& first, const std::vector<Tensor>& second,
                       std::string_view circumstance) {
  for (size_t i = 0; i < first.size(); ++i) {
    if (!std::ranges::equal(first[i].bytes(), second[i].bytes())) {
      bug("output {} has other bits {}", i, circumstance);
    }
  }
}

}  // namespace

Target random_processor(uint64_t seed) {
  const Target native = parse_target("native");
  std::vector<std::string> spellings = {"native"};
  if (native.has_feature("avx512f")) spellings.emplace_back("llvm -mcpu=x86-64-v3");
  if (native.has_feature("avx2")) spellings.emplace_back("llvm -mcpu=x86-64-v2");
  Target target = parse_target(spellings[draw(seed, "target", spellings.size())]);
  target.threads = 1 << draw(seed, "planned threads", 4);
  return target;
}

CompiledModel compile_at_random(const ModelSource& model, const Target& target, uint64_t seed,
                                const AlgorithmLimits& limits) {
  // From no choice to all of them leave their defaults.
  const size_t boldness = draw(seed, "boldness", 5);
  GenerateOptions options = {.limits = limits};
  options.schedule_for = [&](const Task& task) {
    Chooser chooser([&](const Choice& choice) {
      // Few tasks are offered it, and its default is mostly no.
      if (choice.name == "strassen") return choice.options.back();
      if (draw(seed, "leave " + choice.name, 4) >= boldness) return choice.preferred;
      return choice.options[draw(seed, choice.name, choice.options.size())];
    });
    lower_task(task, target, limits, chooser);
    return chooser.answers();
  };
  Chooser arranger([&](const Choice& choice) {
    return choice.options[draw(seed, choice.name, choice.options.size())];
  });
  Reporter silent;
  const std::vector<Graph> graphs = import_graphs(model, backend_for(target), silent);
  return generate(program_builder(graphs, target, limits, silent)(arranger), target, options);
}

RepeatedRuns::RepeatedRuns(const std::string& folder, uint64_t seed)
    : alone_(folder, 1), shared_(folder, 2 + static_cast<int>(draw(seed, "threads", 4))) {}

std::vector<Tensor> RepeatedRuns::run(const InputFiles& inputs) {
  const auto run_on = [&](Session& session) {
    Reporter silent;
    session.read_inputs(inputs, silent);
    session.executor().run();
    return session.outputs();
  };
  std::vector<Tensor> outputs = run_on(alone_);
  std::fill_n(alone_.executor().locate({engine::Manifest::kArena}),
              alone_.manifest().plans[0].arena_bytes, std::byte{0xFF});
  require_same_bits(outputs, run_on(alone_), "in a used arena");
  require_same_bits(outputs, run_on(shared_), "on several threads");
  return outputs;
}

}  // namespace ingot
