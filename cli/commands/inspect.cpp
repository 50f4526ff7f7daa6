#include <nlohmann/json.hpp>

#include "cli/commands/inspect_tuning.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "compiler/stages.h"
#include "compiler/states.h"
#include "frontend/kernel/translation.h"
#include "frontend/onnx/importer.h"
#include "graph/tasks/states.h"
#include "support/error.h"
#include "support/files.h"

namespace ingot::cli {
namespace {

void print_fact(std::string_view label, std::string_view value) {
  print(fmt::format("{:12}{}", label, value));
}

template <typename Entries>
void print_metadata(const Entries& entries) {
  for (const auto& [key, value] : entries) {
    if (key.starts_with(kStateKey)) continue;
    print_fact("Metadata", fmt::format("{} = {}", shortened(key), shortened(value)));
  }
}

std::string port_text(const engine::Plan& plan, const engine::Port& port) {
  return fmt::format("{}: {}[{}]", port.name, port.type.name,
                     port.shape.empty() ? "" : plan.shape_text(port));
}

std::string copies_text(const engine::KernelInfo& kernel) {
  std::vector<std::string> copies;
  for (const size_t bytes : kernel.host_copies) copies.push_back(bytes_text(bytes));
  return copies.empty() ? "" : "; on the host, with copies of " + list_text(copies);
}

void print_host_decisions(const std::vector<engine::Step>& steps) {
  for (const engine::Step& step : steps) {
    if (const auto* branch = std::get_if<engine::IfStep>(&step.action)) {
      print_fact("On the host", "a branch, with a copy of its condition");
      print_host_decisions(branch->then_steps);
      print_host_decisions(branch->else_steps);
    } else if (const auto* loop = std::get_if<engine::LoopStep>(&step.action)) {
      print_fact("On the host", "a loop, with copies of its counter and condition each time round");
      print_host_decisions(loop->body);
    }
  }
}

void inspect_compiled(const std::string& folder, const std::string& level_name) {
  const engine::Manifest manifest = engine::read_manifest(folder, level_name);
  if (manifest.levels.size() > 1) {
    std::vector<std::string> names;
    for (const engine::Level& level : manifest.levels) {
      names.push_back(level.cpu + (level.cpu == manifest.cpu ? " (shown)" : ""));
    }
    print_fact("Levels", list_text(names));
  }
  print_fact("Target", fmt::format("{}, scheduled for {}", manifest.target,
                                   count_text(manifest.threads, "thread")));
  print_fact("Needs", manifest.architecture + " " + list_text(manifest.cpu_features));
  print_fact("Build", manifest.build);
  print_fact("Library", fmt::format("{}, {}", bytes_text(manifest.library.bytes),
                                    count_text(manifest.kernels.size(), "kernel")));
  const auto& preparation = manifest.preparation;
  print_fact("Parameters",
             bytes_text(manifest.parameters.bytes) +
                 (preparation
                      ? ", packed into " + bytes_text(preparation->plan.arena_bytes) + " on loading"
                      : ""));
  print_metadata(manifest.model_metadata);
  for (size_t i = 0; const engine::Plan& plan : manifest.plans) {
    print(fmt::format("\nPlan {}: {}, with an arena of {}", i++,
                      count_text(plan.steps.size(), "step"), bytes_text(plan.arena_bytes)));
    for (const engine::Port& port : plan.given_inputs()) print_fact("Input", port_text(plan, port));
    for (const engine::Port& port : plan.given_outputs())
      print_fact("Output", port_text(plan, port));
    for (size_t s = 0; s < plan.state_count; ++s) {
      const engine::Port& next = plan.outputs[plan.given_outputs().size() + s];
      print_fact("State",
                 fmt::format("{}, {} {}", port_text(plan, plan.states()[s]),
                             next.is_dense ? "copied from" : "extended in place to", next.name));
    }
    for (const engine::Dimension& range : plan.dimensions) {
      print_fact("Range",
                 fmt::format("{}={}, typically {}", range.name, range.range_text(), range.typical));
    }
    if (manifest.device != "cpu") print_host_decisions(plan.steps);
  }
  Table table({"Kernel", ">FLOP", "Schedule"});
  for (const engine::KernelInfo& kernel : manifest.kernels) {
    table.add({kernel.symbol, amount_text(kernel.flop), kernel.schedule + copies_text(kernel)});
  }
  print("\n" + table.text());
}

std::vector<std::string> counts_text(const std::map<std::string, int64_t>& counts) {
  std::vector<std::string> items;
  for (const auto& [name, count] : counts) items.push_back(fmt::format("{} {}", name, count));
  return items;
}

Json json_of(const std::vector<Declaration>& ports) {
  Json list = Json::array();
  for (const Declaration& port : ports) {
    Json shape = port.dims ? Json::array() : Json();
    for (const auto& [size, name] : port.dims.value_or(std::vector<DeclaredDim>()))
      shape.push_back(size ? Json(*size) : name.empty() ? Json() : Json(name));
    list.push_back({{"name", port.name}, {"type", port.type_name}, {"shape", shape}});
  }
  return list;
}

void print_summary_as_json(const ModelSummary& summary) {
  print_json({{"header", summary.header},
              {"opsets", summary.opsets},
              {"inputs", json_of(summary.inputs)},
              {"outputs", json_of(summary.outputs)},
              {"operators", summary.operator_counts},
              {"metadata", summary.metadata}});
}

void print_summary(const ModelSummary& summary) {
  print_fact("Producer", shortened(summary.producer));
  print_fact("Opsets", list_text(counts_text(summary.opsets)));
  for (const Declaration& input : summary.inputs) {
    print_fact("Input", input.name + ": " + type_and_shape(input));
  }
  for (const auto& [output, input] : suggest_states(summary)) {
    print_fact("State", fmt::format("--state '{}={}' keeps it in the executor", output, input));
  }
  for (const Declaration& output : summary.outputs) {
    print_fact("Output", output.name + ": " + type_and_shape(output));
  }
  print_fact("Weights", bytes_text(summary.weight_bytes));
  print_fact("Operators", list_text(counts_text(summary.operator_counts)));
  print_metadata(summary.metadata);
}

void print_tasks(const std::vector<TaskGroup>& groups, const Catalog& catalog,
                 const CompileOptions& options) {
  const bool is_tuned = !options.database.empty();
  Table table({">Task", ">Count", ">FLOP", "Computes", "Template",
               is_tuned ? "Best/default" : "First node", "Why generic"});
  const Target target = target_of(options);
  double flop = 0;
  for (size_t i = 0; const TaskGroup& group : groups) {
    flop += static_cast<double>(count_flop(*group.task)) * group.count;
    std::vector<std::string> origins = origins_of(*group.task);
    origins.resize(1);
    const Miss* miss = miss_of(*group.task);
    table.add({std::to_string(i++), std::to_string(group.count),
               amount_text(count_flop(*group.task)), summarize(*group.task),
               key_for(group, target, limits_of(options)).template_name,
               is_tuned ? tuning_text(group, catalog, options) : origins.front(),
               std::string(miss != nullptr ? miss->reason : "")});
  }
  print(fmt::format("{}\n\n{} FLOP in all", table.text(), amount_text(flop)));
}

void inspect_model(const Arguments& arguments) {
  const ModelSource source = read_model_source(arguments);
  const CompileOptions options = read_compile_options(arguments);
  const Target target = target_of(options);
  const std::set<size_t> chosen = read_task_numbers(arguments);
  const Catalog catalog =
      options.database.empty() ? Catalog() : read_catalog(options.database, print_message);
  const bool has_summary = chosen.empty() && !is_kernel_file(source.path);
  if (has_summary) {
    print_summary(OnnxModel::open(source.path).summary());
    print("");
  }

  Console console;
  std::vector<Program> programs;
  try {
    const PreparedModel prepared = prepare_model(source, options, console);
    if (!prepared.report.empty()) console.note(prepared.report);
    programs = build_programs(prepared.graphs, target, limits_of(options), console, catalog);
  } catch (const UserError& error) {
    // A model that cannot be compiled as it is, perhaps for a free dimension, is still described.
    if (!has_summary) throw;
    console.note(fmt::format("Its tasks cannot be listed: {}", error.what()));
    return;
  }
  console.erase();
  const std::vector<TaskGroup> groups = group_tasks(programs);
  if (chosen.empty()) print_tasks(groups, catalog, options);
  for (const size_t number : chosen) {
    if (number >= groups.size())
      refuse("there is no task {}: the model has {}", number, groups.size());
    print(fmt::format("Task {}: {}", number, summarize(*groups[number].task)));
    print_task(groups[number], catalog, options);
  }
}

ExitStatus run(const Arguments& arguments) {
  const std::string& path = arguments.operands[0];
  const std::optional<std::string> level = arguments.text("level");
  if (level && !is_directory(path)) throw UsageError("--level is for a compiled folder");
  const auto pipe = OnnxModel::hold_pipe(path);
  if (arguments.has("json")) {
    print_summary_as_json(OnnxModel::open(path).summary());
  } else if (pipe || (!is_directory(path) && !looks_like_database(path))) {
    inspect_model(arguments);
  } else if (arguments.values.size() > (level ? 1 : 0)) {
    throw UsageError("the options are for a model, as in `ingot inspect MODEL --database FILE`");
  } else if (is_directory(path)) {
    inspect_compiled(path, level.value_or(""));
  } else {
    print_database(read_catalog(path, print_message));
  }
  return ExitStatus::Success;
}

}  // namespace

Command inspect_command() {
  return {"inspect",
          "describe a model, a compiled folder or a tuning database",
          {"PATH"},
          "For a model: its inputs, outputs and operators, and the tasks that it compiles to.\n"
          "For a compiled folder: its target, plans and kernels.\n"
          "For a database: each task's trials, failures and gain.",
          join({{task_option("show these tasks in full: choices, best schedules and loops"),
                 {"database", "FILE", "show what this database holds for the model's tasks"},
                 {"json", "", "print only what an ONNX file declares, as one JSON object"},
                 level_option()},
                model_options(),
                target_options(),
                limit_options(),
                calibration_options()}),
          {"ingot inspect yolo11n.onnx", "ingot inspect out", "ingot inspect yolo.jsonl",
           "ingot inspect yolo11n.onnx --database yolo.jsonl --task 3"},
          run};
}

}  // namespace ingot::cli
