#include "tools/verify/kernel_check.h"

#include <algorithm>

#include "codegen/lower_task.h"
#include "tools/session.h"
#include "tools/tensor_files/tensors.h"
#include "tools/verify/task_check.h"

namespace ingot {
namespace {

/// In the order in which for_each_task() visits their tasks.
void list_calls(const std::vector<engine::Step>& steps,
                std::vector<const engine::KernelStep*>& calls) {
  for (const engine::Step& step : steps) {
    if (const auto* call = std::get_if<engine::KernelStep>(&step.action)) {
      calls.push_back(call);
    } else if (const auto* branch = std::get_if<engine::IfStep>(&step.action)) {
      list_calls(branch->then_steps, calls);
      list_calls(branch->else_steps, calls);
    } else if (const auto* loop = std::get_if<engine::LoopStep>(&step.action)) {
      list_calls(loop->body, calls);
    }
  }
}

bool is_same_place(const engine::Address& a, const engine::Address& b) {
  return a.buffer == b.buffer && a.offset == b.offset;
}

class KernelJudge : public engine::StepObserver {
 public:
  KernelJudge(const RebuiltPlan& plan, const engine::Executor& executor, Reporter& reporter)
      : plan_(plan), executor_(executor), reporter_(reporter) {}

  void before(const engine::KernelStep& step) override {
    inputs_.clear();
    const Task& task = plan_.task_of(step);
    for (const Value& input : task.inputs) {
      if (!input.is_constant()) inputs_.push_back(plan_.read(input, task, executor_));
    }
  }

  void after(const engine::KernelStep& step) override {
    // A loop makes more calls than the plan has steps.
    reporter_.progress("checking kernels", std::min(++verdict_.calls, plan_.steps()),
                       plan_.steps());
    std::vector<Tensor> outputs;
    for (const engine::Argument& output : step.outputs) {
      outputs.push_back(read_output(executor_, output));
    }
    const engine::Manifest& manifest = executor_.model().manifest();
    std::optional<DType> half_operands = parse_dtype(manifest.kernels[step.kernel].operands);
    if (half_operands && !is_half(*half_operands)) half_operands.reset();
    // A GPU without tensor cores rounds its operands too.
    if (manifest.precision == "fp16") half_operands = DType::Float16;

    const std::vector<Comparison> comparisons =
        check_task(plan_.task_of(step), inputs_, outputs, half_operands);
    const auto wrong = std::ranges::find(comparisons, false, &Comparison::matches);
    if (wrong == comparisons.end() || verdict_.wrong_calls++ > 0) return;
    verdict_.first_wrong =
        difference_at(manifest, step, step.outputs[wrong - comparisons.begin()].name, *wrong);
  }

  const KernelVerdict& verdict() const { return verdict_; }

 private:
  const RebuiltPlan& plan_;
  const engine::Executor& executor_;
  Reporter& reporter_;
  std::vector<Tensor> inputs_;
  KernelVerdict verdict_;
};

}  // namespace

KernelDifference difference_at(const engine::Manifest& manifest, const engine::KernelStep& step,
                               const std::string& value, const Comparison& comparison) {
  const engine::KernelInfo& kernel = manifest.kernels[step.kernel];
  return {kernel.symbol, kernel.schedule, step.origins, value, comparison};
}

Tensor read_output(const engine::Executor& executor, const engine::Argument& output) {
  const auto [data, shape, strides] = executor.contents(output);
  return gather(data, dtype_of(output), shape, strides);
}

std::unique_ptr<RebuiltPlan> RebuiltPlan::of(const Graph& graph, const engine::Manifest& manifest,
                                             const engine::Plan& plan) {
  const Target target = compiled_target(manifest);
  // The files do not say which algorithms were allowed, but the tasks' keys show it.
  for (const auto allowed : {FastAlgorithms::Safe, FastAlgorithms::None, FastAlgorithms::All}) {
    Chooser arranger = Chooser::replaying(recorded_arrangement(manifest.model_metadata, target));
    std::unique_ptr<RebuiltPlan> rebuilt(
        new RebuiltPlan(build_program(graph, target, {allowed}, arranger)));
    if (rebuilt->pair_tasks(manifest, plan)) return rebuilt;
  }
  return nullptr;
}

engine::Address RebuiltPlan::address_of(const Value& value) const {
  const Placement& placement = program_.placements.at(value);
  engine::Address address{engine::Manifest::kArena,
                          static_cast<size_t>(placement.fixed_offset() * size_of(value.dtype()))};
  std::vector<Value> ports = program_.inputs;
  ports.insert(ports.end(), program_.outputs.begin(), program_.outputs.end());
  if (const auto port = std::ranges::find(ports, placement.root); port != ports.end()) {
    address.buffer = engine::Manifest::kFirstInput + (port - ports.begin());
  } else {
    address.offset += program_.arena_offsets.at(placement.root);
  }
  return address;
}

Tensor RebuiltPlan::read(const Value& value, const Task& task,
                         const engine::Executor& executor) const {
  const auto number = [&](const Expr& size) {
    const auto stored = [&](const Expr& symbol) {
      return executor.evaluate({engine::Formula::Kind::Stored, 0, address_of(symbol.source())});
    };
    return with_symbols_at(size, stored).constant().as_integer();
  };
  engine::Argument place{{value.name(), engine::element_type(to_string(value.dtype()))},
                         address_of(value)};
  for (const Dim& dim : value.shape()) place.shape.push_back(number(dim.extent()));
  for (const Expr& stride : task.strides.at(value)) place.strides.push_back(number(stride));
  place.offset.number = number(task.offset_of(value));
  return read_output(executor, place);
}

bool RebuiltPlan::pair_tasks(const engine::Manifest& manifest, const engine::Plan& plan) {
  std::vector<const engine::KernelStep*> calls;
  list_calls(plan.steps, calls);
  std::vector<const Task*> tasks;
  for_each_task(std::as_const(program_.body), [&](const Task& task) { tasks.push_back(&task); });
  if (tasks.size() != calls.size()) return false;
  for (size_t i = 0; i < calls.size(); ++i) {
    if (manifest.kernels[calls[i]->kernel].task_key != key_of(*tasks[i]) ||
        !has_arguments_of(*calls[i], *tasks[i])) {
      return false;
    }
    tasks_[calls[i]] = tasks[i];
  }
  return program_.arena_bytes == static_cast<int64_t>(plan.arena_bytes);
}

bool RebuiltPlan::has_arguments_of(const engine::KernelStep& step, const Task& task) const {
  const auto is_passed = [&](const Value& value) {
    return value.is_constant() || value.count() == 0 ||
           std::ranges::any_of(step.addresses, [own = address_of(value)](const auto& address) {
             return is_same_place(address, own);
           });
  };
  return std::ranges::all_of(task.inputs, is_passed) &&
         std::ranges::all_of(task.outputs(), is_passed);
}

KernelVerdict check_kernels(const RebuiltPlan& plan, engine::Executor& executor,
                            Reporter& reporter) {
  KernelJudge judge(plan, executor, reporter);
  executor.run(&judge);
  return judge.verdict();
}

}  // namespace ingot
