#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/schedule/chooser.h"

namespace ingot {

/// What a measurement holds for.
struct RecordKey {
  std::string task;
  std::string target;
  int threads = 1;
  /// limits_text() of the AlgorithmLimits, which change a template's choices and its default.
  std::string limits;
  std::string template_name;
  int template_version = 0;

  auto operator<=>(const RecordKey&) const = default;
};

/// Empty for the default ones.
std::string limits_text(const AlgorithmLimits& limits);
/// That text with all fast algorithms in place of the safe ones.
std::string with_all_algorithms(const std::string& limits);

/// One line of a tuning database.
struct Record {
  enum class Event : uint8_t {
    /// A candidate was timed, or failed.
    Trial,
    /// It then beat the best schedule so far, in a longer contest.
    Winner,
    /// A winner helped within the whole model, or did not.
    Kept,
    Rejected,
  };

  Event event = Event::Trial;
  RecordKey key;
  /// The task in a few words, for people.
  std::string summary;
  Schedule schedule;
  /// Seconds since 1970.
  double time = 0;

  double seconds = 0;
  /// Its time over the default schedule's, measured side by side.
  double relative = 1;
  /// Empty unless the trial failed.
  std::string stage;
  std::string error;
  /// What the cost model knows of the kernel, if in this release's layout.
  std::vector<float> features;
};

/// For Record::time.
double seconds_since_1970();

std::string_view to_string(Record::Event event);

/// How every line starts.
inline constexpr std::string_view kRecordStart = "{\"format\":";

/// Without a line break.
std::string to_line(const Record& record);

/// None if it is malformed. Throws UserError, naming `file`, if it is of a newer format.
std::optional<Record> parse_record(std::string_view line, const std::string& file);

}  // namespace ingot
