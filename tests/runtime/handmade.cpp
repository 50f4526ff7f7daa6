#include "runtime/handmade.h"

#include "codegen/artifact/writer.h"
#include "common/helpers.h"
#include "runtime/platform/cpu.h"
#include "support/files.h"
#include "support/hash.h"

namespace ingot::handmade {

Parameter parameter(const std::string& name, const Tensor& data) {
  return {name, Value(name, data), fingerprint(data.bytes())};
}

CompiledModel empty_model(int variant) {
  CompiledModel model;
  CompiledLevel& level = model.levels.emplace_back();
  level.target = "by hand";
  model.architecture = engine::host_architecture();
  level.cpu_features = engine::host_cpu_features();
  std::erase(level.cpu_features, "amx-tile");  // It would make the model one of format 2.
  const std::string library = read_file(variant == 0 ? KERNELS_0 : KERNELS_1);
  model.library.assign(bytes_of(library).begin(), bytes_of(library).end());
  level.kernels = {{.symbol = "scale", .thread_scratch_bytes = 4}, {.symbol = "increment"}};
  return model;
}

CompiledModel scale_model(const std::vector<int64_t>& lengths, int variant) {
  CompiledModel model = empty_model(variant);
  for (int i = 0; const int64_t length : lengths) {
    model.parameters.push_back(parameter(
        "weights", Tensor::of_floats(DType::Float32, {2}, {static_cast<double>(length), 3})));
    model.levels[0].plans.push_back(
        {.inputs = {{"x", DType::Float32, {length}}},
         .outputs = {{"y", DType::Float32, {length}}},
         .steps = {call(kScale, {{Space::Input}, {Space::Parameter, i++}}, {Space::Output})}});
  }
  return model;
}

Step call(Kernel kernel, const std::vector<BufferRef>& inputs, BufferRef output) {
  KernelStep step{.kernel = kernel, .outputs = {{output, "out"}}, .origins = {"node (Op)"}};
  for (const BufferRef& input : inputs) step.inputs.push_back({input, "in"});
  return {step};
}

runtime::Model load(const CompiledModel& model) {
  const TemporaryFolder folder;
  write_artifact(model, folder.path());
  return runtime::Model(folder.path());
}

std::vector<float> run_scale(runtime::Executor& executor, const std::vector<float>& x) {
  executor.set_input("x", {x.data(), {std::ssize(x)}});
  executor.run();
  return values_of<float>(executor.output("y"));
}

}  // namespace ingot::handmade
