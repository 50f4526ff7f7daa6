#include "tools/verify/verify.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <unordered_map>

#include "frontend/kernel/translation.h"
#include "frontend/onnx/importer.h"
#include "graph/interpreter/interpreter.h"
#include "runtime/platform/error.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/calibration/calibration.h"
#include "tools/tensor_files/npz.h"
#include "tools/tensor_files/tensors.h"
#include "tools/verify/sample_folder.h"
#include "tools/verify/source_graph.h"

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

bool is_all_nan(const Tensor& tensor) {
  if (!is_float(tensor.dtype()) || tensor.count() == 0) return false;
  for (int64_t i = 0; i < tensor.count(); ++i) {
    if (!std::isnan(tensor.get(i).as_float())) return false;
  }
  return true;
}

/// How far the results of a whole model may be from their reference.
struct Limit {
  std::optional<double> relative;
  /// Whether the kernels are judged one by one, so that no error is too large unless one is given.
  bool has_kernel_check = false;
  bool half_precision = false;

  Result judge(const std::string& name, const Tensor& got, const Tensor& want) const {
    const bool has_limit = relative || !has_kernel_check;
    Tolerance tolerance = tolerance_of(want.dtype(), half_precision);
    if (!has_limit) {
      tolerance.relative = HUGE_VAL;
    } else if (relative && (has_kernel_check || is_float(want.dtype()))) {
      tolerance.relative = *relative;
    }
    Comparison comparison = compare(got, want, tolerance);
    // One step can also change how many boxes pass a threshold. It cannot explain a NaN.
    if (!has_limit && got.extents() != want.extents() &&
        got.extents().size() == want.extents().size() && got.dtype() == want.dtype()) {
      comparison.matches = true;
    }
    return {name, comparison, has_limit, is_all_nan(got)};
  }
};

/// Compares each kernel's outputs as soon as they are written, before the arena is reused.
class NamedValueChecker : public engine::StepObserver {
 public:
  NamedValueChecker(const engine::Executor& executor, const Expectations& expectations,
                    const Limit& limit, Verdict& verdict)
      : executor_(executor), expectations_(expectations), limit_(limit), verdict_(verdict) {}

  void before(const engine::KernelStep& /*step*/) override {}

  void after(const engine::KernelStep& step) override {
    for (const engine::Argument& output : step.outputs) {
      const auto found = expectations_.find(output.name);
      if (found == expectations_.end() || found->second.times_seen != 1) continue;
      const Tensor& want = found->second.tensor;
      if (want.dtype() == dtype_of(output) && want.extents() == executor_.contents(output).shape) {
        check(step, output, want);
      }
    }
  }

 private:
  void check(const engine::KernelStep& step, const engine::Argument& output, const Tensor& want) {
    const engine::Manifest& manifest = executor_.model().manifest();
    const bool is_piece = output.address.buffer >= manifest.first_output();
    if (limit_.has_kernel_check && !is_piece) return;
    const Result result = limit_.judge(output.name, read_output(executor_, output), want);
    if (limit_.has_kernel_check) return verdict_.results.push_back(result);

    ++verdict_.values_compared;
    if (result.comparison.matches) return;
    if (is_piece) verdict_.results.push_back(result);
    if (!verdict_.first_difference) {
      verdict_.first_difference = difference_at(manifest, step, output.name, result.comparison);
    }
  }

  const engine::Executor& executor_;
  const Expectations& expectations_;
  const Limit& limit_;
  Verdict& verdict_;
};

/// Holds what one plan is judged by, for any number of samples.
class PlanVerifier {
 public:
  PlanVerifier(size_t index, const ModelSource& model, Session& session,
               const VerifyOptions& options, Reporter& reporter)
      : index_(index),
        plan_(session.manifest().plans[index]),
        session_(session),
        reporter_(reporter),
        graph_(import_for(session.manifest(), plan_, model, reporter)) {
    const engine::Manifest& manifest = session.manifest();
    if (manifest.precision != "fp32" || rounds_to_narrow_types(graph_)) {
      reporter.progress("optimising", 0, 0);
      const bool was_quantized = manifest.precision == "int8";
      rebuilt_ = RebuiltPlan::of(
          was_quantized ? quantize_as_compiled(graph_, options.folder) : graph_, manifest, plan_);
      if (!rebuilt_) {
        reporter.note(
            fmt::format("{} does not compile to the kernels in {}, so only the outputs can be "
                        "judged. If another "
                        "version of Ingot made them, compile again to have each kernel checked.",
                        model.path, options.folder));
      }
    }
    limit_ = {options.tolerance, rebuilt_ != nullptr, manifest.precision == "fp16"};
  }

  /// On the session's inputs, of which those that are missing are invented.
  Verdict verify(const std::map<std::string, Tensor>& sample_outputs) const {
    session_.invent_inputs(index_, &graph_);
    Verdict verdict{index_};
    if (!plan_.dimensions.empty()) verdict.shapes = session_.shapes_text();
    compare_with_interpreter(verdict);
    const std::vector<Tensor> got = session_.outputs();
    for (size_t i = 0; i < got.size(); ++i) {
      const auto given = sample_outputs.find(graph_.output_names[i]);
      if (given == sample_outputs.end()) continue;
      verdict.sample_results.push_back(
          limit_.judge(given->first, got[i], in_type_of(got[i], given->second)));
    }
    if (rebuilt_) verdict.kernels = check_kernels(*rebuilt_, session_.executor(), reporter_);
    return verdict;
  }

 private:
  /// Another engine's floats may have been saved in a wider type.
  static Tensor in_type_of(const Tensor& ours, const Tensor& theirs) {
    Reporter silent;
    return is_float(ours.dtype()) ? adapt_input(theirs, ours.dtype(), "", silent) : theirs;
  }

  void compare_with_interpreter(Verdict& verdict) const {
    Expectations expectations;
    collect_names(plan_.steps, expectations);
    size_t seen = 0;
    const std::vector<Tensor> wanted =
        interpret(graph_, session_.inputs(), [&](const Value& value, const Tensor& tensor) {
          const auto found = expectations.find(value.name());
          if (found == expectations.end() || ++found->second.times_seen > 1) return;
          found->second.tensor = tensor;
          reporter_.progress("interpreting", ++seen, expectations.size());
        });

    NamedValueChecker checker(session_.executor(), expectations, limit_, verdict);
    session_.executor().set_seed(0);
    session_.executor().run(&checker);
    const std::vector<std::string>& names = graph_.output_names;
    std::erase_if(verdict.results,
                  [&](const Result& piece) { return std::ranges::count(names, piece.name) > 0; });
    const std::vector<Tensor> got = session_.outputs();
    for (size_t i = got.size(); i-- > 0;) {
      verdict.results.insert(verdict.results.begin(), limit_.judge(names[i], got[i], wanted[i]));
    }
  }

  size_t index_;
  const engine::Plan& plan_;
  Session& session_;
  Reporter& reporter_;
  Graph graph_;
  std::unique_ptr<RebuiltPlan> rebuilt_;
  Limit limit_;
};

/// The typical sizes, the lowest, odd ones between, and each dimension's highest with the others
/// low, since all at once would take the interpreter very long. What the user fixed stays.
std::vector<std::map<std::string, int64_t>> sizes_to_try(const Session& session, size_t plan) {
  const std::vector<engine::Dimension>& dimensions = session.manifest().plans[plan].dimensions;
  const std::vector<int64_t> decided = session.decided_dimensions(plan);
  std::vector<std::map<std::string, int64_t>> all;
  const auto add = [&](const std::function<int64_t(size_t, const engine::Dimension&)>& size_of) {
    std::map<std::string, int64_t> sizes;
    for (size_t d = 0; d < dimensions.size(); ++d) {
      sizes[dimensions[d].name] = decided[d] >= 0 ? decided[d] : size_of(d, dimensions[d]);
    }
    if (std::ranges::count(all, sizes) == 0) all.push_back(sizes);
  };
  add([](size_t, const engine::Dimension& range) { return range.typical; });
  add([](size_t, const engine::Dimension& range) { return range.low; });
  add([](size_t d, const engine::Dimension& range) {
    const int64_t steps = (range.high - range.low) / range.step;
    const int64_t even = steps / 6 + 2 + 2 * static_cast<int64_t>(d % 2);
    return range.low + range.step * std::min(even - even % 2, steps);
  });
  for (size_t highest = 0; highest < dimensions.size(); ++highest) {
    add([&](size_t d, const engine::Dimension& range) {
      return d == highest ? range.high : range.low;
    });
  }
  return all;
}

/// With those that --bind made constants, which another engine's samples hold too.
std::vector<std::string> declared_inputs(const ModelSource& model, const engine::Plan& plan) {
  if (model.bound_inputs.empty()) return names_of(plan.inputs);
  std::vector<std::string> names;
  for (const Declaration& input : is_kernel_file(model.path)
                                      ? kernel_file_inputs(read_file(model.path), model.path)
                                      : OnnxModel::open(model.path).summary().inputs) {
    names.push_back(input.name);
  }
  return names;
}

/// Returns the plan that it fits.
size_t feed_sample(const std::string& path, const Sample& sample, Session& session) {
  try {
    session.set_inputs(sample.inputs);
    return session.fitting_plans().front();
  } catch (const UserError& error) {
    refuse("{}: {}", path, error.what());
  } catch (const engine::Error& error) {
    refuse("{}: {}", path, error.what());
  }
}

std::vector<Verdict> verify_samples(const ModelSource& model, Session& session,
                                    const VerifyOptions& options, Reporter& reporter) {
  const engine::Plan& any_plan = session.manifest().plans.front();
  const std::vector<std::string> input_names = declared_inputs(model, any_plan);
  std::map<size_t, PlanVerifier> verifiers;
  std::vector<Verdict> verdicts;
  for (const std::string& path : list_samples(options.samples)) {
    const Sample sample = read_sample(path, input_names, names_of(any_plan.outputs));
    const size_t plan = feed_sample(path, sample, session);
    const auto verifier =
        verifiers.try_emplace(plan, plan, model, session, options, reporter).first;
    verdicts.push_back(verifier->second.verify(sample.outputs));
    verdicts.back().sample = path;
  }
  return verdicts;
}

}  // namespace

bool Verdict::passed() const {
  const auto matches = [](const Result& result) { return result.comparison.matches; };
  return std::ranges::all_of(results, matches) && std::ranges::all_of(sample_results, matches) &&
         (!kernels || kernels->wrong_calls == 0);
}

std::vector<Verdict> verify(const ModelSource& model, Session& session,
                            const VerifyOptions& options, Reporter& reporter) {
  if (!options.samples.empty()) return verify_samples(model, session, options, reporter);
  std::vector<Verdict> verdicts;
  for (const size_t plan : session.fitting_plans()) {
    const PlanVerifier verifier(plan, model, session, options, reporter);
    const std::map<std::string, int64_t> given = session.sizes();
    for (std::map<std::string, int64_t>& sizes : sizes_to_try(session, plan)) {
      session.set_sizes(std::move(sizes));
      verdicts.push_back(verifier.verify({}));
    }
    session.set_sizes(given);
  }
  return verdicts;
}

void save_inputs(const ModelSource& model, Session& session, const std::string& folder,
                 Reporter& reporter) {
  std::error_code ignored;  // Writing a file will give the reason.
  std::filesystem::create_directories(folder, ignored);
  for (const size_t index : session.fitting_plans()) {
    const engine::Plan& plan = session.manifest().plans[index];
    const Graph graph = import_for(session.manifest(), plan, model, reporter);
    session.invent_inputs(index, &graph);
    std::map<std::string, Tensor> tensors;
    for (size_t i = 0; i < plan.inputs.size(); ++i)
      tensors[plan.inputs[i].name] = session.inputs()[i];
    write_npz(fmt::format("{}/plan_{}.npz", folder, index), tensors);
  }
}

}  // namespace ingot
