// The page is page/index.html with this file's JSON inside, which page/draw.js draws.

#include "tools/report/html.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "report_page.h"
#include "support/error.h"
#include "tools/report/roofs.h"
#include "tools/report/tuning_curve.h"

namespace ingot {
namespace {

using Json = nlohmann::json;
using CallNumbers = std::unordered_map<const engine::KernelStep*, size_t>;

const engine::Plan& plan_that_ran(const Session& session) {
  const std::vector<engine::Plan>& plans = session.manifest().plans;
  const auto plan = std::ranges::find_if(plans, [&](const engine::Plan& candidate) {
    return std::ranges::equal(candidate.inputs, session.inputs(), {}, &engine::Port::shape,
                              &Tensor::extents);
  });
  INGOT_CHECK(plan != plans.end());
  return *plan;
}

// As the plan's buffers count them: in the order of the file, whether they ran or not.
void number_calls(const std::vector<engine::Step>& steps, CallNumbers& numbers) {
  for (const engine::Step& step : steps) {
    if (const auto* call = std::get_if<engine::KernelStep>(&step.action)) {
      numbers.emplace(call, numbers.size());
    } else if (const auto* branch = std::get_if<engine::IfStep>(&step.action)) {
      number_calls(branch->then_steps, numbers);
      number_calls(branch->else_steps, numbers);
    } else if (const auto* loop = std::get_if<engine::LoopStep>(&step.action)) {
      number_calls(loop->body, numbers);
    }
  }
}

std::string tensor_text(const engine::View& view) {
  return fmt::format("{}[{}]", view.type.name, engine::shape_text(view.shape));
}

Json steps_json(const Profile& profile, const CallNumbers& numbers) {
  Json steps = Json::array();
  for (const auto& [step, calls, seconds, flop] : profile.steps) {
    steps.push_back({{"number", numbers.at(step)},
                     {"kernel", step->kernel},
                     {"calls", calls},
                     {"seconds", seconds},
                     {"flop", flop},
                     {"bytes", step->bytes},
                     {"result", step->outputs.empty() ? "" : tensor_text(step->outputs[0])},
                     {"nodes", step->origins}});
  }
  return steps;
}

Json kernels_json(const engine::Manifest& manifest) {
  Json kernels = Json::array();
  for (const engine::KernelInfo& kernel : manifest.kernels) {
    kernels.push_back({{"symbol", kernel.symbol},
                       {"task", kernel.task_key},
                       {"schedule", kernel.schedule},
                       {"operands", kernel.operands},
                       {"flop", kernel.flop}});
  }
  return kernels;
}

Json memory_json(const engine::Plan& plan, size_t calls) {
  Json buffers = Json::array();
  for (const engine::ArenaBuffer& buffer : plan.buffers) {
    buffers.push_back({{"name", buffer.name},
                       {"offset", buffer.offset},
                       {"bytes", buffer.bytes},
                       {"first", buffer.first_call},
                       {"last", buffer.last_call}});
  }
  return {{"arena", plan.arena_bytes}, {"calls", calls}, {"buffers", std::move(buffers)}};
}

Json roofs_json(Session& session, const Peaks& peaks, const PageOptions& options) {
  const bool is_cpu = session.executor().device_name().empty();
  const int threads = session.executor().threads();
  const auto roof = [&](const std::optional<double>& given, const auto& measure) -> Json {
    if (!given && !is_cpu) return nullptr;
    return {{"value", given ? *given : measure()}, {"measured", !given}};
  };
  const auto peak = [&] { return peaks.at("float32"); };
  return {{"flops", roof(options.peak_flops, peak)},
          {"bytes", roof(options.bandwidth, [&] { return measure_bandwidth(threads); })}};
}

Json tuning_json(const TuningCurve& curve) {
  Json json = {{"trials", Json::array()}, {"points", Json::array()}, {"kernels", Json::object()}};
  for (const auto& [kernel, relative] : curve.trials) {
    json["trials"].push_back(Json::array({kernel, relative ? Json(*relative) : Json()}));
  }
  for (const auto& [trials, seconds] : curve.points) {
    json["points"].push_back(Json::array({trials, seconds}));
  }
  for (const auto& [kernel, history] : curve.histories) {
    const Record* best = history.best();
    json["kernels"][std::to_string(kernel)] = {{"trials", history.trials},
                                               {"failed", history.failure_count()},
                                               {"best", best != nullptr ? best->relative : 1}};
  }
  return json;
}

// Only a '<' can end the element that holds the data, and in JSON it is always inside a string.
std::string script_text(const Json& data) {
  std::string text;
  for (const char c : data.dump(-1, ' ', true, Json::error_handler_t::replace)) {
    text += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  }
  return text;
}

}  // namespace

std::string profile_page(Session& session, const Profile& profile, const Peaks& peaks,
                         const PageOptions& options, Reporter& reporter) {
  const engine::Manifest& manifest = session.manifest();
  const engine::Plan& plan = plan_that_ran(session);
  CallNumbers numbers;
  number_calls(plan.steps, numbers);
  std::vector<std::string> inputs;
  for (const engine::Port& port : plan.inputs)
    inputs.push_back(port.name + ": " + tensor_text(port));

  Json data = {{"title", options.title},
               {"version", ingot_version()},
               {"target", manifest.target},
               {"build", manifest.build},
               {"device", session.executor().device_name()},
               {"threads", session.executor().threads()},
               {"inputs", inputs},
               {"runs", profile.runs},
               {"seconds", profile.seconds},
               {"parameters", manifest.parameters.bytes},
               {"kernels", kernels_json(manifest)},
               {"steps", steps_json(profile, numbers)},
               {"memory", memory_json(plan, numbers.size())}};
  if (!options.database.empty()) {
    data["tuning"] = tuning_json(read_tuning_curve(options.database, manifest, profile, reporter));
  }
  data["roofs"] = roofs_json(session, peaks, options);
  data["narrow_peaks"] = peaks;
  data["narrow_peaks"].erase("float32");

  constexpr std::string_view kPlaceholder = "PROFILE_AS_JSON";
  std::string page(kReportPage);
  return page.replace(page.find(kPlaceholder), kPlaceholder.size(), script_text(data));
}

}  // namespace ingot
