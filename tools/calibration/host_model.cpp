#include "tools/calibration/host_model.h"

#include <algorithm>

#include "codegen/generate.h"
#include "codegen/lower_task.h"
#include "runtime/platform/error.h"
#include "support/error.h"

namespace ingot {
namespace {

CompiledModel compile_for_host(Graph graph, Precision precision, const std::string& activity,
                               Reporter& reporter) {
  Target target = parse_target("native");
  target.precision = precision;
  // With a schedule that followed the number of cores, so would the ranges' last bits.
  target.threads = 1;
  GenerateOptions options;
  options.weights = WeightForm::Packed;
  options.on_progress = [&](size_t done, size_t total) {
    reporter.progress(activity, done, total);
  };
  // Layers that are merged or chained would not show their results to a visitor.
  Chooser apart([](const Choice& /*choice*/) { return 0; });
  return generate({build_program(std::move(graph), target, {}, apart)}, target, options);
}

class VisitingObserver : public engine::StepObserver {
 public:
  VisitingObserver(const engine::Executor& executor, const ValueVisitor& visit)
      : executor_(executor), visit_(visit) {}

  void before(const engine::KernelStep& /*step*/) override {}

  void after(const engine::KernelStep& step) override {
    for (const engine::Argument& output : step.outputs) {
      if (parse_dtype(output.type.name) != DType::Float32) continue;
      const auto [data, shape, strides] = executor_.contents(output);
      visit_(output.name, {reinterpret_cast<float*>(data), shape, strides});
    }
  }

 private:
  const engine::Executor& executor_;
  const ValueVisitor& visit_;
};

}  // namespace

StridedFloats StridedFloats::of(const Tensor& tensor) {
  return {tensor.data<float>(), tensor.extents(), row_major_strides(tensor.extents())};
}

void for_each_row(const StridedFloats& tensor, int inner,
                  const std::function<void(int64_t)>& visit) {
  Extents extents = tensor.extents;
  if (std::ranges::count(extents, 0) > 0) return;
  if (!extents.empty()) extents[inner] = 1;
  Extents index(extents.size());
  for (int64_t offset = 0;;) {
    visit(offset);
    size_t d = extents.size();
    for (; d > 0 && ++index[d - 1] == extents[d - 1]; --d) {
      offset -= tensor.strides[d - 1] * (extents[d - 1] - 1);
      index[d - 1] = 0;
    }
    if (d == 0) return;
    offset += tensor.strides[d - 1];
  }
}

HostModel::HostModel(Graph graph, Precision precision, const std::string& activity,
                     Reporter& reporter)
    : files_(compile_for_host(std::move(graph), precision, activity, reporter)),
      model_(std::make_shared<const engine::Model>(IngotModelFiles{
          files_.graph.data(), files_.graph.size(), files_.library.data(), files_.library.size(),
          files_.parameters.data(), files_.parameters.size()})) {}

std::vector<Tensor> HostModel::Runner::run(const Inputs& inputs, const ValueVisitor& visit) {
  VisitingObserver observer(executor_, visit);
  try {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Extents& shape = inputs[i].extents();
      executor_.bind_input(
          i, {inputs[i].data<void>(), shape.data(), static_cast<int32_t>(shape.size()),
              engine::element_type(to_string(inputs[i].dtype())).code, INGOT_MEMORY_HOST});
    }
    executor_.run(visit ? &observer : nullptr);
  } catch (const engine::Error& error) {
    refuse("the model fails on one of the calibration samples: {}", error.what());
  }
  std::vector<Tensor> outputs;
  for (const engine::Port& port : executor_.model().manifest().plans[0].outputs) {
    const IngotTensor output = executor_.output(outputs.size());
    auto* data = static_cast<std::byte*>(const_cast<void*>(output.data));
    outputs.emplace_back(parse_dtype(port.type.name).value(),
                         Extents(output.shape, output.shape + output.rank),
                         std::shared_ptr<std::byte>(data, [](std::byte*) {}));
  }
  return outputs;
}

}  // namespace ingot
