#include "tuner/database/record.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "tuner/search/features.h"

namespace ingot {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 1;
/// In the order of Record::Event.
constexpr std::array<std::string_view, 4> kEvents = {"trial", "winner", "kept", "rejected"};

/// So that a line holds no digits that mean nothing.
double rounded(double value, int digits) {
  return std::strtod(fmt::format("{:.{}g}", value, digits).c_str(), nullptr);
}

std::optional<Record> read_record(const Json& json) {
  const auto* event =
      std::find(kEvents.begin(), kEvents.end(), json.at("event").get<std::string>());
  if (event == kEvents.end()) return std::nullopt;
  Record record;
  record.event = static_cast<Record::Event>(event - kEvents.begin());
  record.key = {json.at("task"),          json.at("target"),   json.at("threads"),
                json.value("limits", ""), json.at("template"), json.at("version")};
  record.summary = json.value("summary", "");
  record.schedule = json.at("schedule").get<Schedule>();
  record.time = json.at("time");
  record.stage = json.value("stage", "");
  record.error = json.value("error", "");
  if (record.stage.empty()) {
    record.seconds = json.at("seconds");
    record.relative = json.at("relative");
  }
  if (json.value("feature_set", 0) == kFeatureSet) {
    record.features = json.at("features").get<std::vector<float>>();
  }
  const bool is_sane = record.key.threads > 0 && record.relative > 0 && record.seconds >= 0 &&
                       (record.stage.empty() || record.event == Record::Event::Trial);
  return is_sane ? std::optional(record) : std::nullopt;
}

}  // namespace

std::string limits_text(const AlgorithmLimits& limits) {
  std::string text = limits.fast_algorithms ? "" : "--no-fast-algorithms";
  if (std::isfinite(limits.max_weight_growth)) {
    text +=
        fmt::format("{}--max-weight-growth {}", text.empty() ? "" : " ", limits.max_weight_growth);
  }
  return text;
}

std::string_view to_string(Record::Event event) { return kEvents.at(static_cast<size_t>(event)); }

std::string to_line(const Record& record) {
  Json json = {{"format", kFormat},
               {"event", to_string(record.event)},
               {"task", record.key.task},
               {"summary", record.summary},
               {"target", record.key.target},
               {"threads", record.key.threads},
               {"template", record.key.template_name},
               {"version", record.key.template_version},
               {"schedule", record.schedule},
               {"time", rounded(record.time, 16)}};
  if (!record.key.limits.empty()) json["limits"] = record.key.limits;
  if (record.stage.empty()) {
    json["seconds"] = rounded(record.seconds, 5);
    json["relative"] = rounded(record.relative, 5);
  } else {
    json["stage"] = record.stage;
    json["error"] = record.error;
  }
  if (!record.features.empty()) {
    json["feature_set"] = kFeatureSet;
    for (const float feature : record.features) json["features"].push_back(rounded(feature, 4));
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::optional<Record> parse_record(std::string_view line, const std::string& file) {
  // A record is shallow, and a line that is not could exhaust the stack.
  if (std::count_if(line.begin(), line.end(), [](char c) { return c == '[' || c == '{'; }) > 1000) {
    return std::nullopt;
  }
  try {
    const Json json = Json::parse(line);
    if (const int64_t format = json.at("format"); format > kFormat) {
      refuse("{} has records of format {}, and this Ingot reads up to {}; use a newer Ingot", file,
             format, kFormat);
    }
    return read_record(json);
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace ingot
