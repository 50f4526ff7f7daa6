#include "tools/verify/verify.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "compiler/stages.h"
#include "frontend/frames/image_input.h"
#include "graph/interpreter/interpreter.h"
#include "support/error.h"
#include "tools/tensor_files/tensors.h"

namespace ingot {
namespace {

/// The interpreter's values, by the names that kernels give their outputs.
struct Expected {
  Tensor tensor;
  int times_seen = 0;
};
using Expectations = std::unordered_map<std::string, Expected>;

/// A value in a loop has no single right content, so loops are judged by what comes out of them.
void collect_names(const std::vector<engine::Step>& steps, Expectations& expectations) {
  for (const engine::Step& step : steps) {
    if (const auto* call = std::get_if<engine::KernelStep>(&step.action)) {
      for (const engine::Argument& output : call->outputs) expectations[output.name];
    } else if (const auto* branch = std::get_if<engine::IfStep>(&step.action)) {
      collect_names(branch->then_steps, expectations);
      collect_names(branch->else_steps, expectations);
    }
  }
}

bool is_half_precision(const engine::Manifest& manifest) { return manifest.precision == "fp16"; }

/// Compares each kernel's outputs as soon as they are written, before the arena is reused.
class KernelChecker : public engine::StepObserver {
 public:
  KernelChecker(const engine::Executor& executor, const Expectations& expectations,
                Verdict& verdict)
      : executor_(executor), expectations_(expectations), verdict_(verdict) {}

  void before(const engine::KernelStep& /*step*/) override {}

  void after(const engine::KernelStep& step) override {
    for (const engine::Argument& output : step.outputs) {
      const auto found = expectations_.find(output.name);
      if (found == expectations_.end() || found->second.times_seen != 1) continue;
      const Tensor& want = found->second.tensor;
      if (want.dtype() == dtype_of(output) && want.extents() == output.shape) {
        check(step, output, want);
      }
    }
  }

 private:
  void check(const engine::KernelStep& step, const engine::Argument& output, const Tensor& want) {
    Extents sizes;
    for (size_t d = 0; d < output.shape.size(); ++d)
      sizes.push_back(executor_.true_size(output, d));
    const Comparison comparison = compare(
        gather(executor_.contents(output), want.dtype(), sizes, output.strides),
        gather(want.data<std::byte>(), want.dtype(), sizes, row_major_strides(want.extents())),
        is_half_precision(executor_.model().manifest()));
    ++verdict_.values_compared;
    if (comparison.matches) return;

    const engine::Manifest& manifest = executor_.model().manifest();
    if (output.address.buffer >= manifest.first_output()) {
      verdict_.results.emplace_back(output.name, comparison);
    }
    if (!verdict_.first_difference) {
      const engine::KernelInfo& kernel = manifest.kernels[step.kernel];
      verdict_.first_difference = {kernel.symbol, kernel.schedule, step.origins, output.name,
                                   comparison};
    }
  }

  const engine::Executor& executor_;
  const Expectations& expectations_;
  Verdict& verdict_;
};

std::vector<std::string> names_of(const std::vector<engine::Port>& ports) {
  std::vector<std::string> names;
  for (const engine::Port& port : ports) names.push_back(port.name);
  return names;
}

constexpr std::string_view kRemedy = "give the model that the folder was compiled from";

/// Comes before the import, whose own messages would ask for options that `verify` does not take.
void require_same_inputs(const std::vector<Declaration>& declared, const engine::Plan& plan,
                         const ModelSource& model) {
  std::set<std::string> unmatched;
  for (const engine::Port& input : plan.inputs) {
    if (model.bound_inputs.contains(input.name)) {
      refuse("'{}' is an input of the compiled model; leave out its --bind", input.name);
    }
    unmatched.insert(input.name);
  }
  std::string binds;
  for (const Declaration& input : declared) {
    if (unmatched.erase(input.name) == 0 && !model.bound_inputs.contains(input.name)) {
      binds += fmt::format(" --bind {}=FILE", input.name);
    }
  }
  if (!unmatched.empty()) {
    refuse("{} lacks the compiled model's input '{}'; {}", model.path, *unmatched.begin(), kRemedy);
  }
  if (binds.empty()) return;
  refuse(
      "{} has inputs that the compiled model lacks. If it was compiled with --bind, repeat that "
      "here:{}. Otherwise {}",
      model.path, binds, kRemedy);
}

Graph import_for(const engine::Manifest& manifest, const engine::Plan& plan, ModelSource& model,
                 Reporter& reporter) {
  model.dims.clear();
  model.input_shapes.clear();
  model.image_inputs.clear();
  for (const engine::Port& input : plan.inputs) {
    const auto image = recorded_image_input(manifest.model_metadata, input.name);
    model.input_shapes[input.name] = {image ? shape_in_model(*image, input.shape) : input.shape};
    if (image) model.image_inputs[input.name] = *image;
  }
  const auto check = [&](const auto& declared) { require_same_inputs(declared, plan, model); };
  const Backend& backend = backend_for_device(manifest.device);
  Graph graph = std::move(import_graphs(model, backend, reporter, check).front());
  bool same =
      graph.input_names == names_of(plan.inputs) && graph.output_names == names_of(plan.outputs);
  for (size_t i = 0; same && i < plan.inputs.size(); ++i) {
    same = graph.body.parameters[i].dtype() == dtype_of(plan.inputs[i]);
  }
  if (!same) {
    refuse("{} has other inputs or outputs than the compiled model; {}", model.path, kRemedy);
  }
  return graph;
}

Verdict verify_plan(size_t index, ModelSource& model, Session& session, Reporter& reporter) {
  const engine::Plan& plan = session.manifest().plans[index];
  const Graph graph = import_for(session.manifest(), plan, model, reporter);
  session.invent_inputs(index, &graph);

  Expectations expectations;
  collect_names(plan.steps, expectations);
  size_t seen = 0;
  const std::vector<Tensor> wanted =
      interpret(graph, session.inputs(), [&](const Value& value, const Tensor& tensor) {
        const auto found = expectations.find(value.name());
        if (found == expectations.end() || ++found->second.times_seen > 1) return;
        found->second.tensor = tensor;
        reporter.progress("interpreting", ++seen, expectations.size());
      });

  Verdict verdict{index};
  KernelChecker checker(session.executor(), expectations, verdict);
  session.executor().run(&checker);
  const std::vector<std::string>& names = graph.output_names;
  std::erase_if(verdict.results, [&](const auto& piece) {
    return std::find(names.begin(), names.end(), piece.first) != names.end();
  });
  const std::vector<Tensor> got = session.outputs();
  for (size_t i = got.size(); i-- > 0;) {
    verdict.results.emplace(verdict.results.begin(), names[i],
                            compare(got[i], wanted[i], is_half_precision(session.manifest())));
  }
  return verdict;
}

}  // namespace

bool Verdict::passed() const {
  return std::all_of(results.begin(), results.end(),
                     [](const auto& result) { return result.second.matches; });
}

std::vector<Verdict> verify(ModelSource model, Session& session, Reporter& reporter) {
  std::vector<Verdict> verdicts;
  for (const size_t plan : session.fitting_plans()) {
    verdicts.push_back(verify_plan(plan, model, session, reporter));
  }
  return verdicts;
}

}  // namespace ingot
