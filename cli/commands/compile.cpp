#include <fmt/core.h>

#include "cli/shared_options.h"
#include "cli/terminal.h"

namespace ingot::cli {
namespace {

ExitStatus run(const Arguments& arguments) {
  const std::string folder = arguments.required("output");
  const Stopwatch watch;
  Console console;
  compile(read_model_source(arguments), folder, read_compile_options(arguments), console);
  console.erase();

  const engine::Manifest manifest = engine::read_manifest(folder);
  size_t kernels = 0;
  std::vector<std::string> processors;
  for (const engine::Level& level : manifest.levels) {
    kernels += level.kernel_count;
    processors.push_back(level.cpu);
  }
  print(fmt::format("Wrote {} in {}: {} ({}) and {} of parameters, for {}", folder,
                    duration_text(watch.seconds()), count_text(kernels, "kernel"),
                    bytes_text(manifest.library.bytes), bytes_text(manifest.parameters.bytes),
                    processors.size() > 1 ? list_text(processors) : manifest.target));
  return ExitStatus::Success;
}

}  // namespace

Command compile_command() {
  return {
      "compile",
      "turn a model into the three files that the runtime loads",
      {"MODEL"},
      "Compiles an ONNX model or a .kernel file into deploy_lib.so, deploy_graph.json and\n"
      "deploy_param.params. After a failure, the output folder is as it was.",
      join({{{"output,o", "DIR", "the folder to write (required)"},
             {"database", "FILE", "use the schedules that `ingot tune` saved there"}},
            model_options(),
            compile_options()}),
      {"ingot compile yolo11n.onnx -o out", "ingot compile yolo11n.onnx -o out --image-input bgr",
       "ingot compile yolo11n.onnx -o out --precision int8 --calibrate photos/",
       "ingot compile yolo11n.onnx -o out --target portable --static yolo",
       "ingot compile dynamic.onnx -o out --input-shape images=1x3x384x640,1x3x640x384",
       "ingot compile yolo11n.onnx -o out --target \"llvm -mcpu=x86-64-v3\" --emit loops,asm"},
      run};
}

}  // namespace ingot::cli
