#include "cuda/emulated_run.h"

#include <algorithm>
#include <cstdlib>

#include "codegen/artifact/writer.h"
#include "codegen/drawn_schedule.h"
#include "cuda/standin/driver.h"

namespace ingot {

EmulatedModel::EmulatedModel(const Graph& graph, const GpuOptions& options) {
  const Target target = parse_target(options.target);
  const std::vector<Program> programs = {build_program(graph, target)};
  GenerateOptions generation;
  generation.schedule_for = [&, dice = Dice(options.schedule_seed)](const Task& task) mutable {
    return draw_schedule(task, target, {}, options.fixed,
                         options.schedule_seed != 0 ? &dice : nullptr);
  };
  generation.compile = [&](Kernel kernel, const std::string& symbol, const Schedule& /*answers*/) {
    if (options.tamper) options.tamper(kernel);
    return build_object(kernel, symbol, target);
  };
  if (options.check_with_nvrtc) {
    unsetenv("INGOT_NVRTC");
    generate(programs, target, GenerateOptions(generation));
  }
  setenv("INGOT_NVRTC", NVRTC_STANDIN, 1);
  model_ = generate(programs, target, generation);
  const Artifact artifact(model_);
  graph_ = artifact.graph;
  library_ = artifact.library;
  parameters_ = artifact.parameters;
}

std::string EmulatedModel::schedules() const {
  std::string text;
  for (const KernelInfo& kernel : model_.levels[0].kernels) text += kernel.schedule + "\n";
  return text;
}

std::shared_ptr<const engine::Model> EmulatedModel::load(int64_t device) const {
  return std::make_shared<const engine::Model>(
      IngotModelFiles{graph_.data(), graph_.size(), library_.data(), library_.size(),
                      parameters_.data(), parameters_.size()},
      device);
}

IngotTensor view_of(const Tensor& tensor) {
  return {tensor.data<void>(), tensor.extents().data(),
          static_cast<int32_t>(tensor.extents().size()),
          engine::element_type(to_string(tensor.dtype())).code, INGOT_MEMORY_HOST};
}

std::vector<Tensor> EmulatedModel::run(const std::vector<Tensor>& inputs) const {
  engine::Executor executor(load(), 1);
  for (size_t i = 0; i < inputs.size(); ++i) executor.bind_input(i, view_of(inputs[i]));
  executor.run();
  std::vector<Tensor> outputs;
  for (const Port& port : model_.levels[0].plans[0].outputs) {
    const IngotTensor output = executor.output(outputs.size());
    const Tensor& copy =
        outputs.emplace_back(port.dtype, Extents(output.shape, output.shape + output.rank));
    std::copy_n(static_cast<const std::byte*>(output.data), copy.bytes().size(),
                copy.data<std::byte>());
  }
  return outputs;
}

testing::AssertionResult emulates_correctly(const Graph& graph, const GpuOptions& options,
                                            const std::string& expected_schedule) {
  const EmulatedModel model(graph, options);
  testing::AssertionResult failure = testing::AssertionFailure()
                                     << options.target << ", seed " << options.schedule_seed << "\n"
                                     << model.schedules();
  if (model.schedules().find(expected_schedule) == std::string::npos) {
    return failure << "no kernel is " << expected_schedule;
  }
  const std::vector<Tensor> inputs = random_inputs(graph, options.schedule_seed + 1);
  const std::vector<Tensor> wanted = interpret(graph, inputs);
  try {
    const std::vector<Tensor> got = model.run(inputs);
    for (size_t i = 0; i < got.size(); ++i) {
      const Comparison comparison =
          compare(got[i], wanted[i], parse_target(options.target).precision == Precision::Float16);
      if (!comparison.matches) return failure << "output " << i << ": " << comparison.description;
    }
  } catch (const std::runtime_error& error) {
    return failure << error.what() << ": " << standin::report().complaint;
  }
  return testing::AssertionSuccess();
}

}  // namespace ingot
