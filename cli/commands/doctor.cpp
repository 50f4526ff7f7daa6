#include <fmt/core.h>

#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "compiler/stages.h"
#include "compiler/tuning.h"
#include "support/error.h"
#include "tuner/measure/self_check.h"

namespace ingot::cli {
namespace {

/// Runs one check, which returns what it found, and prints how it went.
bool check(std::string_view name, const std::function<std::string()>& action) {
  try {
    print(fmt::format("ok      {}: {}", name, action()));
    return true;
  } catch (const UserError& error) {
    print(fmt::format("FAILED  {}: {}", name, error.what()));
    return false;
  }
}

std::string try_worker(const std::vector<std::string>& commands, const CompileOptions& options,
                       const Request& request) {
  const GiveUp never = [] { return false; };
  RunnerPool pool(commands, target_of(options), is_native(options), print_message, never);
  pool.require_success(request, "the self-check", never);
  const worker::Machine& machine = pool.machine();
  return fmt::format("it loads and runs that kernel, on {} ({}, {})", machine.processor,
                     machine.architecture, count_text(machine.cores, "core"));
}

std::string try_cost_model() {
  CostModel model;
  for (int i = 0; i < 20; ++i) model.add({{}, {static_cast<float>(i)}}, i < 10 ? 0.5 : 2);
  model.update();
  const std::vector<float> costs = model.predict({{{}, {0}}, {{}, {19}}});
  if (costs.at(0) >= costs.at(1)) refuse("XGBoost does not learn a simple rule; install it again");
  return "XGBoost trains and predicts";
}

ExitStatus run(const Arguments& arguments) {
  const CompileOptions options = read_compile_options(arguments);
  print(fmt::format("ingot {}", ingot_version()));
  Target target;
  Request request;
  const auto read_target = [&] {
    target = target_of(options);
    return fmt::format("{}, {}", to_string(target), count_text(target.threads, "thread"));
  };
  const auto build = [&] {
    request = self_check_request(target);
    return "a kernel compiles and links";
  };
  if (!check("target", read_target) || !check("compiler", build)) return ExitStatus::Failure;

  bool is_well = check("cost model", try_cost_model);
  if (!arguments.has("runner")) {
    is_well = check("worker", [&] { return try_worker({}, options, request); }) && is_well;
  }
  for (const std::string& command : arguments.all("runner")) {
    is_well = check(command, [&] { return try_worker({command}, options, request); }) && is_well;
  }
  return is_well ? ExitStatus::Success : ExitStatus::Failure;
}

}  // namespace

Command doctor_command() {
  return {"doctor",
          "check that compiling and tuning work here",
          {},
          "Builds a trivial kernel for the target, has each worker load and run it, and tries the\n"
          "cost model. `ingot tune` makes the same check of its workers before its first trial.",
          join({target_options(), {runner_option()}}),
          {"ingot doctor", "ingot doctor --runner \"srun ingot-worker\""},
          run};
}

}  // namespace ingot::cli
