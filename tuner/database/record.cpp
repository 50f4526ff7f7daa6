#include "tuner/database/record.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ctime>
#include <limits>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "tuner/search/features.h"

namespace ingot {
namespace {

// Not the ordered kind, which copies its members as it grows: a deep line would exhaust the stack.
using Json = nlohmann::json;

constexpr int kFormat = 1;
constexpr std::string_view kAllAlgorithms = "--fast-algorithms all";
/// In the order of Record::Event.
constexpr std::array<std::string_view, 4> kEvents = {"trial", "winner", "kept", "rejected"};

/// Beyond any time, ratio or feature, and so far from overflow that their products are finite.
constexpr double kLargest = 1e30;
constexpr double kSmallestRatio = 1e-30;

/// A line is valid JSON, and no record.
struct Malformed {};

/// So that a line holds no digits that mean nothing. strtod would follow the program's locale.
double rounded(double value, int digits) {
  const std::string text = fmt::format("{:.{}g}", value, digits);
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

double read_number(const Json& json, double least = -kLargest, double most = kLargest) {
  const double value = json.get<double>();
  if (value < least || value > most) throw Malformed();
  return value;
}

/// The library's own conversion would wrap or truncate.
template <typename Integer>
Integer read_integer(const Json& json, Integer least) {
  const double most = std::min<double>(std::numeric_limits<Integer>::max(), 0x1p53);
  const double value = read_number(json, std::max<double>(least, -most), most);
  if (value != std::floor(value)) throw Malformed();
  return static_cast<Integer>(value);
}

Record read_record(const Json& json) {
  const auto* event =
      std::find(kEvents.begin(), kEvents.end(), json.at("event").get<std::string>());
  if (event == kEvents.end()) throw Malformed();
  Record record;
  record.event = static_cast<Record::Event>(event - kEvents.begin());
  record.key.task = json.at("task");
  record.key.target = json.at("target");
  record.key.threads = read_integer(json.at("threads"), 1);
  record.key.limits = json.value("limits", "");
  record.key.template_name = json.at("template");
  record.key.template_version = read_integer(json.at("version"), 0);
  record.summary = json.value("summary", "");
  for (const auto& [name, answer] : json.at("schedule").get_ref<const Json::object_t&>()) {
    record.schedule[name] = read_integer<int64_t>(answer, INT64_MIN);
  }
  // Records of release 1 name no limit where Strassen's algorithm was allowed.
  const auto strassen = record.schedule.find("strassen");
  if (strassen != record.schedule.end() && strassen->second != 0) {
    record.key.limits = with_all_algorithms(record.key.limits);
  }
  record.time = read_number(json.at("time"));
  record.stage = json.value("stage", "");
  record.error = json.value("error", "");
  if (record.stage.empty()) {
    record.seconds = read_number(json.at("seconds"), 0);
    record.relative = read_number(json.at("relative"), kSmallestRatio);
  } else if (record.event != Record::Event::Trial) {
    throw Malformed();
  }
  if (json.contains("feature_set") && read_integer(json.at("feature_set"), 0) == kFeatureSet) {
    for (const Json& feature : json.at("features").get_ref<const Json::array_t&>()) {
      record.features.push_back(static_cast<float>(read_number(feature)));
    }
  }
  return record;
}

}  // namespace

std::string limits_text(const AlgorithmLimits& limits) {
  // In the order of FastAlgorithms.
  constexpr std::array<std::string_view, 3> kFlags = {"--no-fast-algorithms", "", kAllAlgorithms};
  std::string text(kFlags.at(static_cast<size_t>(limits.fast_algorithms)));
  if (std::isfinite(limits.max_weight_growth)) {
    text +=
        fmt::format("{}--max-weight-growth {}", text.empty() ? "" : " ", limits.max_weight_growth);
  }
  return text;
}

std::string with_all_algorithms(const std::string& limits) {
  if (limits.find("fast-algorithms") != std::string::npos) return limits;
  return fmt::format("{}{}{}", kAllAlgorithms, limits.empty() ? "" : " ", limits);
}

double seconds_since_1970() {
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  return static_cast<double>(time.tv_sec) + (1e-9 * static_cast<double>(time.tv_nsec));
}

std::string_view to_string(Record::Event event) { return kEvents.at(static_cast<size_t>(event)); }

std::string to_line(const Record& record) {
  nlohmann::ordered_json json = {{"format", kFormat},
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
  try {
    const Json json = Json::parse(line);
    if (const int format = read_integer(json.at("format"), 1); format > kFormat) {
      refuse("{} has records of format {}, and this Ingot reads up to {}; use a newer Ingot", file,
             format, kFormat);
    }
    return read_record(json);
  } catch (const Json::exception&) {
    return std::nullopt;
  } catch (const Malformed&) {
    return std::nullopt;
  }
}

}  // namespace ingot
