#include "runtime/execution/executor.h"
#include "tuner/worker/buffers.h"
#include "tuner/worker/sandbox.h"

namespace ingot::worker {
namespace {

std::shared_ptr<const engine::Model> load(const Model& model, const Blobs& blobs) {
  const engine::Mapping& graph = blobs.at(model.graph);
  const engine::Mapping& library = blobs.at(model.library);
  const engine::Mapping& parameters = blobs.at(model.parameters);
  return std::make_shared<const engine::Model>(
      IngotModelFiles{graph.data(), graph.size(), library.data(), library.size(), parameters.data(),
                      parameters.size()});
}

class KernelTimer : public engine::StepObserver {
 public:
  explicit KernelTimer(const engine::Executor& executor)
      : seconds(executor.model().manifest().kernels.size()), executor_(executor) {}
  void before(const engine::KernelStep& /*step*/) override {
    start_ = kernel_clock(executor_.threads());
  }
  void after(const engine::KernelStep& step) override {
    seconds[step.kernel] +=
        executor_.device_seconds().value_or(kernel_clock(executor_.threads()) - start_);
  }

  std::vector<double> seconds;

 private:
  const engine::Executor& executor_;
  double start_ = 0;
};

/// By plan, then by input.
using Inputs = std::vector<std::vector<GuardedBuffer>>;

Inputs make_inputs(const engine::Manifest& manifest, const ModelJob& job, const Blobs& blobs) {
  Inputs inputs;
  for (const engine::Plan& plan : manifest.plans) {
    std::vector<GuardedBuffer>& buffers = inputs.emplace_back();
    for (const engine::Port& port : plan.inputs) {
      const engine::Bytes pattern = blobs.at(job.inputs.at(buffers.size())).bytes();
      fill_with_repeats(buffers.emplace_back(port.bytes_at(plan.typical_dimensions())).bytes(),
                        pattern);
    }
  }
  return inputs;
}

/// The seconds in each kernel, over one run of each plan.
std::vector<double> run_plans(engine::Executor& executor, const Inputs& inputs) {
  const engine::Manifest& manifest = executor.model().manifest();
  KernelTimer timer(executor);
  for (size_t plan = 0; plan < inputs.size(); ++plan) {
    for (size_t i = 0; i < inputs[plan].size(); ++i) {
      const engine::Port& port = manifest.plans[plan].inputs[i];
      const std::vector<int64_t> shape = port.shape_at(manifest.plans[plan].typical_dimensions());
      executor.bind_input(i, {inputs[plan][i].bytes().data(), shape.data(),
                              static_cast<int32_t>(shape.size()), port.type.code});
    }
    executor.run(&timer);
  }
  return timer.seconds;
}

}  // namespace

Times run_job(const ModelJob& job, const Blobs& blobs, Sandbox& sandbox) {
  const auto begin = [&] { sandbox.begin("the model", false, job.effort.time_limit); };
  begin();
  std::vector<std::unique_ptr<engine::Executor>> executors;
  for (const Model& model : job.models) {
    executors.push_back(std::make_unique<engine::Executor>(load(model, blobs), job.effort.threads));
  }
  const Inputs inputs = make_inputs(executors.at(0)->model().manifest(), job, blobs);
  std::vector<size_t> first_kernels = {0};
  for (const auto& executor : executors)
    first_kernels.push_back(first_kernels.back() + executor->model().manifest().kernels.size());

  Times times(first_kernels.back());
  const double start = seconds_now();
  for (size_t round = 0; wants_round(job.effort, round, start); ++round) {
    for (size_t turn = 0; turn < executors.size(); ++turn) {
      const size_t model = (round + turn) % executors.size();
      // The other model has just had the caches, so one run only warms them.
      begin();
      if (round == 0 || executors.size() > 1) run_plans(*executors[model], inputs);
      const std::vector<double> seconds = run_plans(*executors[model], inputs);
      for (size_t i = 0; i < seconds.size(); ++i)
        times[first_kernels[model] + i].push_back(seconds[i]);
    }
  }
  return times;
}

}  // namespace ingot::worker
