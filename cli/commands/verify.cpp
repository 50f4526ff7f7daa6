#include "tools/verify/verify.h"

#include <fmt/core.h>

#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "frontend/onnx/importer.h"
#include "runtime/platform/cpu.h"

namespace ingot::cli {
namespace {

void print_verdict(const Verdict& verdict) {
  for (const auto& [name, comparison] : verdict.results) {
    print(fmt::format("{} {}: {}", comparison.matches ? "ok     " : "DIFFERS", name,
                      comparison.description));
  }
  if (!verdict.first_difference) {
    print(fmt::format("No difference in the {} that kernels wrote and the model names.",
                      count_text(verdict.values_compared, "tensor")));
    return;
  }
  const KernelDifference& difference = *verdict.first_difference;
  print(fmt::format("The first kernel that differs{} is {}\n  nodes: {}\n  schedule: {}\n  {}: {}",
                    verdict.passed() ? ", without harm to the outputs," : "", difference.symbol,
                    list_text(difference.origins), difference.schedule, difference.value,
                    difference.comparison.description));
}

bool verify_level(const Arguments& arguments, const ModelSource& model, const std::string& level) {
  Console console;
  Session session(arguments.operands[1], read_threads(arguments), level);
  session.read_inputs(read_input_files(arguments), console);
  const std::vector<Verdict> verdicts = verify(model, session, console);
  console.erase();

  if (session.manifest().levels.size() > 1) print("Level " + session.manifest().cpu);
  bool passed = true;
  for (const Verdict& verdict : verdicts) {
    if (session.manifest().plans.size() > 1) print(fmt::format("Plan {}", verdict.plan));
    print_verdict(verdict);
    passed = passed && verdict.passed();
  }
  return passed;
}

/// Each that runs here, unless one is named. If none does, loading the first will say why.
std::vector<std::string> levels_to_verify(const Arguments& arguments) {
  if (const auto level = arguments.text("level")) return {*level};
  std::vector<std::string> names;
  for (const engine::Level& level : engine::read_manifest(arguments.operands[1]).levels) {
    const std::string missing =
        engine::missing_features(level.cpu_features, engine::host_cpu_features());
    if (missing.empty() || names.empty()) {
      names.push_back(level.cpu);
    } else {
      print(fmt::format("Level {} is not checked: this processor lacks {}.", level.cpu, missing));
    }
  }
  return names;
}

ExitStatus run(const Arguments& arguments) {
  const ModelSource model = read_model_source(arguments);
  const auto pipe = OnnxModel::hold_pipe(model.path);  // Each plan imports the model.
  bool passed = true;
  for (const std::string& level : levels_to_verify(arguments)) {
    passed = verify_level(arguments, model, level) && passed;
  }
  if (passed) {
    print(fmt::format("{} matches {}.", arguments.operands[1], model.path));
    return ExitStatus::Success;
  }
  print_message(fmt::format(
      "ingot: error: {} does not match {}. Was it compiled from that file? A model that sorts,\n"
      "rounds or compares can also turn a rounding error into a large one; try real data with "
      "--input.",
      arguments.operands[1], model.path));
  return ExitStatus::Failure;
}

}  // namespace

Command verify_command() {
  return {
      "verify",
      "check a compiled model against the reference interpreter",
      {"MODEL", "DIR"},
      "Runs each plan of the compiled model beside an interpreter of the unoptimised graph, and\n"
      "names the first kernel that differs. Inputs that are not given are seeded and random.\n"
      "Each level that this processor can run is checked.\n"
      "Shapes and image formats come from DIR; repeat the --bind options that it was compiled "
      "with.",
      join({session_options(), {bind_option()}}),
      {"ingot verify yolo11n.onnx out"},
      run};
}

}  // namespace ingot::cli
