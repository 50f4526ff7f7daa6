#include "codegen/artifact/writer.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "codegen/artifact/parameter_file.h"
#include "codegen/artifact/viewer_graph.h"
#include "ingot/file_format.h"
#include "ingot/kernel_abi.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/overloaded.h"

namespace ingot {
namespace {

using Json = nlohmann::ordered_json;

std::string digits(uint64_t value) { return fmt::format("{:016x}", value); }

template <typename Items, typename Convert>
Json list_of(const Items& items, const Convert& convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

Json address_json(const BufferRef& buffer) {
  constexpr std::array kSpaces = {"arena", "parameter", "input", "output", "prepared"};
  return Json::array({kSpaces.at(static_cast<size_t>(buffer.space)), buffer.index, buffer.offset});
}

Json formula_json(const Formula& formula) {
  constexpr std::array kOperations = {"+", "*", "/", "%", "min", "max"};
  switch (formula.kind) {
    case Formula::Kind::Number: return formula.number;
    case Formula::Kind::Dimension: return Json::array({"dimension", formula.number});
    case Formula::Kind::Stored: return address_json(formula.address);
    default: break;
  }
  const size_t operation =
      static_cast<size_t>(formula.kind) - static_cast<size_t>(Formula::Kind::Add);
  return Json::array({kOperations.at(operation), formula_json(formula.operands.at(0)),
                      formula_json(formula.operands.at(1))});
}

/// Of a Port or a KernelArgument.
template <typename View>
Json view_json(const View& view) {
  Json json = {{"name", view.name}, {"dtype", to_string(view.dtype)}, {"shape", view.extents}};
  if (!view.true_extents.empty()) json["true_shape"] = list_of(view.true_extents, formula_json);
  return json;
}

Json port_json(const Port& port) {
  Json json = view_json(port);
  if (port.extends_input) json["extends_input"] = true;
  return json;
}

Json output_json(const KernelArgument& argument) {
  Json json = view_json(argument);
  json["strides"] = argument.strides;
  json["at"] = address_json(argument.buffer);
  if (argument.offset) {
    json["true_strides"] = list_of(argument.true_strides, formula_json);
    json["offset"] = formula_json(*argument.offset);
  }
  return json;
}

Json steps_json(const std::vector<Step>& steps);

Json step_json(const KernelStep& step) {
  const auto address = [](const KernelArgument& input) { return address_json(input.buffer); };
  int64_t bytes = 0;
  for (const auto* arguments : {&step.inputs, &step.outputs}) {
    for (const KernelArgument& a : *arguments) bytes += product(a.extents) * size_of(a.dtype);
  }
  Json json = {{"do", "call"},
               {"kernel", step.kernel},
               {"bytes", bytes},
               {"inputs", list_of(step.inputs, address)},
               {"outputs", list_of(step.outputs, output_json)},
               {"origins", step.origins}};
  if (step.flop) json["flop"] = formula_json(*step.flop);
  return json;
}

Json step_json(const RequireStep& step) {
  return {{"do", "require"},
          {"condition", address_json(step.condition)},
          {"message", step.message},
          {"origins", step.origins}};
}

Json step_json(const CopyStep& step) {
  Json json = {{"do", "copy"},
               {"from", address_json(step.from)},
               {"to", address_json(step.to)},
               {"bytes", step.bytes}};
  if (step.slot) json["slot"] = address_json(*step.slot);
  return json;
}

Json step_json(const IfStep& step) {
  return {{"do", "if"},
          {"condition", address_json(step.condition)},
          {"then", steps_json(step.then_steps)},
          {"else", steps_json(step.else_steps)}};
}

Json step_json(const LoopStep& step) {
  return {{"do", "loop"},
          {"counter", address_json(step.counter)},
          {"trip_count", address_json(step.trip_count)},
          {"condition", address_json(step.condition)},
          {"max_iterations", step.max_iterations},
          {"origins", step.origins},
          {"body", steps_json(step.body)}};
}

Json steps_json(const std::vector<Step>& steps) {
  return list_of(steps, [](const Step& step) {
    return std::visit([](const auto& action) { return step_json(action); }, step.action);
  });
}

Json buffer_json(const ArenaBuffer& buffer) {
  return {{"name", buffer.name},
          {"offset", buffer.offset},
          {"bytes", buffer.bytes},
          {"calls", Json::array({buffer.first_call, buffer.last_call})}};
}

Json dimension_json(const Dimension& dimension) {
  return {{"name", dimension.name},       {"low", dimension.low},
          {"high", dimension.high},       {"step", dimension.step},
          {"typical", dimension.typical}, {"at", address_json(dimension.symbol)}};
}

Json plan_json(const Plan& plan) {
  Json json = {{"inputs", list_of(plan.inputs, port_json)},
               {"outputs", list_of(plan.outputs, port_json)},
               {"arena_bytes", plan.arena_bytes},
               {"buffers", list_of(plan.buffers, buffer_json)},
               {"steps", steps_json(plan.steps)}};
  if (!plan.dimensions.empty()) json["dimensions"] = list_of(plan.dimensions, dimension_json);
  if (plan.state_count > 0) json["states"] = plan.state_count;
  if (plan.seed) json["seed"] = address_json(*plan.seed);
  return json;
}

Json kernel_json(const KernelInfo& kernel) {
  Json json = {{"symbol", kernel.symbol},
               {"task", kernel.task_key},
               {"schedule", kernel.schedule},
               {"flop", kernel.flop},
               {"shared_scratch_bytes", kernel.shared_scratch_bytes},
               {"thread_scratch_bytes", kernel.thread_scratch_bytes}};
  if (!kernel.host_copies.empty()) json["host_copies"] = kernel.host_copies;
  if (!kernel.spans.empty()) json["spans"] = kernel.spans;
  if (kernel.operands != DType::Float32) json["operands"] = to_string(kernel.operands);
  return json;
}

Json level_json(const CompiledModel& model, const CompiledLevel& level) {
  Json json = {{"target",
                {{"name", level.target},
                 {"device", model.device},
                 {"architecture", model.architecture},
                 {"cpu", level.cpu},
                 {"cpu_features", level.cpu_features},
                 {"threads", level.threads},
                 {"precision", level.precision}}},
               {"kernels", list_of(level.kernels, kernel_json)},
               {"plans", list_of(level.plans, plan_json)}};
  if (const auto& preparation = level.preparation) {
    json["preparation"] = {{"kernels", list_of(preparation->kernels, kernel_json)},
                           {"arena_bytes", preparation->plan.arena_bytes},
                           {"steps", steps_json(preparation->plan.steps)}};
  }
  return json;
}

bool has_formulas_or_checks(const std::vector<Step>& steps) {
  const Overloaded is_new{[](const KernelStep& call) {
                            return call.flop || std::ranges::any_of(
                                                    call.outputs, [](const KernelArgument& output) {
                                                      return output.offset.has_value();
                                                    });
                          },
                          [](const CopyStep& /*copy*/) { return false; },
                          [](const IfStep& branch) {
                            return has_formulas_or_checks(branch.then_steps) ||
                                   has_formulas_or_checks(branch.else_steps);
                          },
                          [](const LoopStep& loop) { return has_formulas_or_checks(loop.body); },
                          [](const RequireStep& /*require*/) { return true; }};
  return std::ranges::any_of(steps,
                             [&](const Step& step) { return std::visit(is_new, step.action); });
}

/// The oldest that can hold the model, so that as many runtimes as possible can load it.
int format_of(const CompiledModel& model) {
  const auto is_new = [](const CompiledLevel& level) {
    // AMX needs a runtime that asks the system for it.
    return level.preparation.has_value() ||
           std::ranges::count(level.cpu_features, "amx-tile") > 0 ||
           std::ranges::any_of(level.plans, [](const Plan& plan) {
             return !plan.dimensions.empty() || plan.seed || plan.state_count > 0 ||
                    has_formulas_or_checks(plan.steps);
           });
  };
  return std::ranges::any_of(model.levels, is_new) ? 2 : 1;
}

/// All but what depends on the build id.
Json metadata_json(const CompiledModel& model, const ParameterFile& file) {
  Json json = {{"format", format_of(model)},
               {"kernel_abi", INGOT_KERNEL_ABI_VERSION},
               {"model", model.metadata},
               {"parameters", Json::array()}};
  for (size_t i = 0; i < model.parameters.size(); ++i) {
    json["parameters"].push_back({{"name", file.names()[i]},
                                  {"offset", file.offsets()[i]},
                                  {"bytes", model.parameters[i].bytes()}});
  }
  json.update(level_json(model, model.levels.front()));
  for (const CompiledLevel& level : std::span(model.levels).subspan(1)) {
    json["higher_levels"].push_back(level_json(model, level));
  }
  return json;
}

Json edge_json(const ViewerGraph::Edge& edge) { return Json::array({edge.node, edge.output, 0}); }

Json node_json(const ViewerGraph::Node& node) {
  Json json = {{"op", node.function.empty() ? "null" : "tvm_op"},
               {"name", node.name},
               {"inputs", list_of(node.inputs, edge_json)}};
  if (!node.function.empty()) {
    json["attrs"] = {{"func_name", node.function},
                     {"num_inputs", std::to_string(node.inputs.size())},
                     {"num_outputs", std::to_string(node.outputs.size())},
                     {"flatten_data", "0"}};
  }
  return json;
}

Json viewer_json(const ViewerGraph& graph) {
  std::vector<size_t> sources;
  std::vector<size_t> row_starts = {0};
  std::vector<size_t> storage;
  std::vector<std::string> types;
  std::vector<Extents> shapes;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (graph.nodes[i].function.empty()) sources.push_back(i);
    for (const ViewerGraph::Output& output : graph.nodes[i].outputs) {
      storage.push_back(storage.size());
      types.emplace_back(to_string(output.dtype));
      shapes.push_back(output.extents);
    }
    row_starts.push_back(storage.size());
  }
  return {{"nodes", list_of(graph.nodes, node_json)},
          {"arg_nodes", sources},
          {"node_row_ptr", row_starts},
          {"heads", list_of(graph.heads, edge_json)},
          {"attrs",
           {{"dltype", Json::array({"list_str", types})},
            {"shape", Json::array({"list_shape", shapes})},
            {"storage_id", Json::array({"list_int", storage})}}}};
}

/// On one line. Bytes of a name that are not UTF-8 become U+FFFD.
std::string compact(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Gives each node, kernel, parameter and step a line of its own.
void lay_out(const Json& json, size_t depth, std::string& text) {
  const bool spread = json.is_object()
                          ? depth <= 1 || json.contains("steps") || json.contains("plans")
                          : json.is_array() && !json.empty() && json[0].is_object();
  if (!spread) {
    text += compact(json);
    return;
  }
  text += json.is_object() ? '{' : '[';
  for (auto item = json.begin(); item != json.end(); ++item) {
    text += (item == json.begin() ? "\n" : ",\n") + std::string(depth + 1, ' ');
    if (json.is_object()) text += compact(item.key()) + ": ";
    lay_out(*item, depth + 1, text);
  }
  text += "\n" + std::string(depth, ' ') + (json.is_object() ? '}' : ']');
}

/// The text of `root`, whose last member is "metadata", ending with its own checksum.
std::string sealed_text(Json root) {
  root["metadata"]["checksum"] = "";
  std::string text;
  lay_out(root, 0, text);
  text += '\n';
  INGOT_CHECK(text.ends_with(file_format::kGraphEnding));
  text.insert(text.size() - file_format::kGraphEnding.size(),
              digits(checksum(text.substr(0, text.size() - file_format::kGraphEnding.size()))));
  return text;
}

std::string stamp_for(uint64_t build) {
  return std::string(file_format::kStampPrefix) + digits(build);
}

/// From the parameters' fingerprints and not their data, which is worked out only once.
uint64_t build_id(const CompiledModel& model, const Json& metadata) {
  RunningChecksum sum;
  for (const Parameter& parameter : model.parameters) sum.add(bytes_of(parameter.fingerprint));
  sum.add(model.library);
  sum.add(bytes_of(compact(metadata)));
  return sum.value();
}

using WriteContent = std::function<void(const ByteSink&)>;

/// Calls `add_file` for each of the three. The graph comes last, since it has the others'
/// checksums.
void write_files(const CompiledModel& model,
                 const std::function<void(std::string_view name, const WriteContent&)>& add_file) {
  INGOT_CHECK(!model.levels.empty() && !model.levels.front().plans.empty());
  Json metadata = metadata_json(model, ParameterFile(model.parameters, stamp_for(0)));
  const uint64_t build = build_id(model, metadata);
  metadata["build"] = digits(build);
  const auto add_checked_file = [&](std::string_view name, const WriteContent& write) {
    RunningChecksum sum;
    size_t bytes = 0;
    add_file(name, [&](const ByteSink& sink) {
      write([&](std::span<const std::byte> piece) {
        sum.add(piece);
        bytes += piece.size();
        sink(piece);
      });
    });
    metadata["files"][name] = {{"bytes", bytes}, {"checksum", digits(sum.value())}};
  };

  const std::string stamp = stamp_for(build);
  add_checked_file(file_format::kLibraryFile, [&](const ByteSink& sink) {
    sink(model.library);
    sink(bytes_of(stamp));
  });
  const ParameterFile parameters(model.parameters, stamp);
  add_checked_file(file_format::kParameterFile,
                   [&](const ByteSink& sink) { parameters.write(sink); });

  Json root = viewer_json(viewer_graph(model, parameters.names()));
  root["metadata"] = std::move(metadata);
  const std::string graph = sealed_text(std::move(root));
  add_file(file_format::kGraphFile, [&](const ByteSink& sink) { sink(bytes_of(graph)); });
}

}  // namespace

void write_artifact(const CompiledModel& model, const std::string& folder,
                    const std::map<std::string, std::string>& extra_files) {
  StagedFiles files(folder);
  for (const auto& [name, content] : extra_files) files.add(name, {bytes_of(content)});
  write_files(model, [&](std::string_view name, const WriteContent& write) {
    files.add_streamed(name, write);
  });
  files.commit();
}

Artifact::Artifact(const CompiledModel& model) {
  write_files(model, [&](std::string_view name, const WriteContent& write) {
    std::string& content = name == file_format::kGraphFile     ? graph
                           : name == file_format::kLibraryFile ? library
                                                               : parameters;
    write([&](std::span<const std::byte> piece) {
      content.append(reinterpret_cast<const char*>(piece.data()), piece.size());
    });
  });
}

}  // namespace ingot
