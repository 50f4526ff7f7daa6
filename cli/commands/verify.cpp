#include "tools/verify/verify.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "frontend/onnx/importer.h"
#include "runtime/platform/cpu.h"

namespace ingot::cli {
namespace {

void print_results(const std::vector<Result>& results, std::string_view suffix) {
  for (const auto& [name, comparison, has_limit, is_all_nan] : results) {
    if (is_all_nan && comparison.matches) {
      print(fmt::format("ALL NaN {}{}: so is the reference, and these inputs check nothing", name,
                        suffix));
    } else {
      print(fmt::format("{:7} {}{}: {}{}",
                        !comparison.matches ? "DIFFERS"
                        : has_limit         ? "ok"
                                            : "",
                        name, suffix, is_all_nan ? "it is all NaN; " : "", comparison.description));
    }
  }
}

void print_difference(std::string_view remark, const KernelDifference& difference) {
  print(fmt::format("The first kernel that differs{} is {}\n  nodes: {}\n  schedule: {}\n  {}: {}",
                    remark, difference.symbol, list_text(difference.origins), difference.schedule,
                    difference.value, difference.comparison.description));
}

void print_kernels(const KernelVerdict& kernels) {
  const std::string calls = count_text(kernels.calls, "kernel call");
  if (!kernels.first_wrong)
    return print(fmt::format("ok      {}, each on the inputs that it got", calls));
  print(
      fmt::format("DIFFERS {} of {}, each on the inputs that it got", kernels.wrong_calls, calls));
  print_difference("", *kernels.first_wrong);
}

void print_verdict(const Verdict& verdict, const engine::Manifest& manifest) {
  if (!verdict.sample.empty()) {
    print("Sample " + verdict.sample);
  } else if (manifest.plans.size() > 1) {
    print(fmt::format("Plan {}", verdict.plan));
  }
  if (!verdict.shapes.empty()) print("With " + verdict.shapes);
  if (verdict.kernels) {
    print_kernels(*verdict.kernels);
    print(manifest.precision == "fp32"
              ? "The whole model's distance from the interpreter, where roundings add up:"
              : "The whole model's distance from float:");
  }
  print_results(verdict.results, "");
  print_results(verdict.sample_results, ", against the sample's");
  if (verdict.kernels) return;
  if (verdict.first_difference) {
    print_difference(verdict.passed() ? ", without harm to the outputs," : "",
                     *verdict.first_difference);
  } else {
    print(fmt::format("No difference in the {} that kernels wrote and the model names.",
                      count_text(verdict.values_compared, "tensor")));
  }
}

Json results_json(const std::vector<Result>& results) {
  Json list = Json::array();
  for (const auto& [name, comparison, has_limit, is_all_nan] : results) {
    // JSON has no infinity, so an error that has no measure is null.
    list.push_back(
        {{"name", name},
         {"matches", comparison.matches},
         {"relative_error", comparison.error == 0 ? 0 : comparison.error / comparison.norm},
         {"all_nan", is_all_nan},
         {"description", comparison.description}});
  }
  return list;
}

Json verdict_json(const std::string& level, const Verdict& verdict) {
  const std::optional<KernelDifference>& difference =
      verdict.kernels ? verdict.kernels->first_wrong : verdict.first_difference;
  Json json = {{"level", level},
               {"plan", verdict.plan},
               {"sample", verdict.sample},
               {"shapes", verdict.shapes},
               {"passed", verdict.passed()},
               {"against_interpreter", results_json(verdict.results)},
               {"against_sample", results_json(verdict.sample_results)},
               {"kernel_calls_checked", verdict.kernels ? verdict.kernels->calls : 0},
               {"first_difference", nullptr}};
  if (difference) {
    json["first_difference"] = {{"kernel", difference->symbol},
                                {"nodes", difference->origins},
                                {"schedule", difference->schedule},
                                {"tensor", difference->value},
                                {"description", difference->comparison.description}};
  }
  return json;
}

VerifyOptions read_verify_options(const Arguments& arguments) {
  for (const char* other : {"input", "save-inputs"}) {
    if (arguments.has("samples") && arguments.has(other)) {
      throw UsageError(fmt::format("--samples holds every input; leave out --{}", other));
    }
  }
  VerifyOptions options{arguments.operands[1], arguments.text("samples").value_or("")};
  if (const auto text = arguments.text("tolerance")) {
    double& tolerance = options.tolerance.emplace(-1);
    const char* end = text->data() + text->size();
    if (std::from_chars(text->data(), end, tolerance).ptr != end || !std::isfinite(tolerance) ||
        tolerance < 0) {
      throw UsageError(
          fmt::format("--tolerance takes a relative error such as 1e-3, not '{}'", *text));
    }
  }
  return options;
}

/// Each that runs here, unless one is named. If none does, loading the first will say why.
std::vector<std::string> levels_to_verify(const Arguments& arguments) {
  if (const auto level = arguments.text("level")) return {*level};
  std::vector<std::string> names;
  for (const engine::Level& level : engine::read_manifest(arguments.operands[1]).levels) {
    const std::string missing =
        engine::missing_features(level.cpu_features, engine::host_cpu_features());
    if (missing.empty() || names.empty()) {
      names.push_back(level.cpu);
    } else {
      const auto say = arguments.has("json") ? print_message : print;
      say(fmt::format("Level {} is not checked: this processor lacks {}.", level.cpu, missing));
    }
  }
  return names;
}

/// What most likely lies behind a failure.
std::string_view advice_on(const Verdict& verdict) {
  const auto differs = [](const Result& result) { return !result.comparison.matches; };
  if (verdict.kernels && verdict.kernels->first_wrong) return "Was it compiled from that file?";
  if (verdict.kernels) {
    return "Each kernel is right, but the outputs are too far off.\n"
           "Use real data with --input or --samples, or compile in a higher precision.";
  }
  if (std::ranges::none_of(verdict.results, differs)) {
    return "The kernels agree with Ingot's interpreter,\nso Ingot and the engine that made the "
           "samples read the model differently, or round differently.";
  }
  return "Was it compiled from that file? A model that sorts,\nrounds or compares can also turn a "
         "rounding error into a large one; try real data with --input.";
}

ExitStatus run(const Arguments& arguments) {
  const VerifyOptions options = read_verify_options(arguments);
  const ModelSource model = read_model_source(arguments);
  const auto pipe = OnnxModel::hold_pipe(model.path);  // Each plan imports the model.
  Console console;
  const auto open = [&](const std::string& level) {
    auto session = std::make_unique<Session>(options.folder, read_threads(arguments), level);
    session->read_inputs(read_input_files(arguments), console);
    read_shapes(*session, arguments);
    return session;
  };
  if (const auto folder = arguments.text("save-inputs")) {
    save_inputs(model, *open(arguments.text("level").value_or("")), *folder, console);
    console.note(fmt::format("Wrote the inputs into {}, and checked nothing.", *folder));
    return ExitStatus::Success;
  }

  const bool as_json = arguments.has("json");
  Json checks = Json::array();
  std::optional<Verdict> first_failure;
  for (const std::string& level : levels_to_verify(arguments)) {
    const std::unique_ptr<Session> session = open(level);
    const engine::Manifest& manifest = session->manifest();
    const std::vector<Verdict> verdicts = verify(model, *session, options, console);
    console.erase();
    if (!as_json && manifest.levels.size() > 1) print("Level " + manifest.cpu);
    for (const Verdict& verdict : verdicts) {
      if (!as_json) print_verdict(verdict, manifest);
      checks.push_back(verdict_json(manifest.cpu, verdict));
      if (!first_failure && !verdict.passed()) first_failure = verdict;
    }
  }
  if (as_json) print_json({{"passed", !first_failure}, {"checks", checks}});
  if (first_failure) {
    print_message(fmt::format("ingot: error: {} does not match {}. {}", options.folder, model.path,
                              advice_on(*first_failure)));
    return ExitStatus::Failure;
  }
  if (!as_json) print(fmt::format("{} matches {}.", options.folder, model.path));
  return ExitStatus::Success;
}

}  // namespace

Command verify_command() {
  return {
      "verify",
      "check a compiled model against the reference interpreter",
      {"MODEL", "DIR"},
      "Runs each plan of the compiled model beside an interpreter of the unoptimised graph, and\n"
      "names the first kernel that differs. Inputs that are not given are seeded and random.\n"
      "In int8, float16 or bfloat16, each kernel is judged on the inputs that it got, and the "
      "whole\n"
      "model's error is only reported. Each level that this processor can run is checked.\n"
      "Shapes and image formats come from DIR; repeat the --bind options that it was compiled "
      "with.\n"
      "A range is tried at its typical size, at both ends and at odd sizes between.",
      join({session_options(),
            shape_options(),
            {bind_option(),
             {"samples", "FOLDER",
              "check each .npz file or test_data_set folder in it, and compare with the outputs "
              "there"},
             {"tolerance", "ERROR", "the relative error that an output may have, such as 1e-3"},
             {"save-inputs", "FOLDER",
              "only write the inputs as samples, for another engine to add its outputs to"},
             {"json", "", "print one JSON object"}}}),
      {"ingot verify yolo11n.onnx out",
       "ingot verify yolo11n.onnx out --samples samples --tolerance 0.05"},
      run};
}

}  // namespace ingot::cli
