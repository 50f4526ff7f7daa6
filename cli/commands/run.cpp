#include <algorithm>

#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/tensor_files/npy.h"

namespace ingot::cli {
namespace {

/// Every name was accepted. A state may be left out.
void require_every_input(const engine::Plan& plan, const InputFiles& files) {
  const auto is_given = [&](const engine::Port& port) {
    return std::ranges::any_of(
        files, [&](const auto& file) { return file.first == port.name || file.first.empty(); });
  };
  if (std::ranges::all_of(plan.given_inputs(), is_given)) return;
  std::string options;
  for (const engine::Port& port : plan.given_inputs()) {
    options += fmt::format("\n  --input {}=FILE  ({}[{}])", port.name, port.type.name,
                           plan.shape_text(port));
  }
  refuse("the model needs each of its inputs:{}", options);
}

ExitStatus run(const Arguments& arguments) {
  const std::string folder = arguments.required("output");
  const InputFiles inputs = read_input_files(arguments);
  Console console;
  Session session = open_session(arguments);
  const engine::Plan& plan = session.manifest().plans[0];
  session.read_inputs(inputs, console);
  require_every_input(plan, inputs);
  session.executor().run();

  StagedFiles files(folder);
  Table table({"File", "Output", "Type", "Shape"});
  for (size_t i = 0; const Tensor& output : session.outputs()) {
    const std::string name = fmt::format("output_{}.npy", i);
    files.add(name, {bytes_of(npy_header(output)), output.bytes()});
    table.add({folder + "/" + name, plan.outputs[i++].name, std::string(to_string(output.dtype())),
               to_string(output.extents())});
  }
  files.commit();
  print(table.text());
  return ExitStatus::Success;
}

}  // namespace

Command run_command() {
  return {"run",
          "run a compiled model on tensors in files",
          {"DIR"},
          "Runs a compiled model once, and writes output_0.npy, output_1.npy and so on, in the\n"
          "order of the model's outputs.",
          join({{{"output,o", "OUT", "the folder to write (required)"}}, session_options()}),
          {"ingot run out --input images=photo.npy -o results"},
          run};
}

}  // namespace ingot::cli
