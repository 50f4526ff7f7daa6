#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace ingot::cli {

enum class ExitStatus : uint8_t { Success = 0, Failure = 1, Usage = 2, Bug = 3 };

/// The command line is malformed.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Option {
  /// Such as "threads", or "output,o" with a short form.
  std::string name;
  /// What the help calls its value. Empty for a switch.
  std::string value;
  std::string help;
  bool repeatable = false;
};
using Options = std::vector<Option>;

/// A parsed command line. Each accessor throws UsageError on a value that is missing or malformed.
struct Arguments {
  std::vector<std::string> operands;
  /// By long name. A switch has one empty value.
  std::map<std::string, std::vector<std::string>> values;

  bool has(const std::string& name) const { return values.contains(name); }
  std::vector<std::string> all(const std::string& name) const;
  std::optional<std::string> text(const std::string& name) const;
  std::string required(const std::string& name) const;
  std::optional<int64_t> integer(const std::string& name, int64_t least, int64_t most) const;
};

struct Command {
  std::string name;
  /// One line, for the list of commands.
  std::string summary;
  /// Such as {"MODEL", "DIR"}.
  std::vector<std::string> operands;
  std::string description;
  Options options;
  std::vector<std::string> examples;
  ExitStatus (*run)(const Arguments&) = nullptr;
};

/// `words` follow the command's name. With --help among them, operands may be missing.
Arguments parse_arguments(const Command& command, const std::vector<std::string>& words);
std::string help_text(const Command& command);

/// The lists one after another.
Options join(const std::vector<Options>& lists);

Command compile_command();
Command tune_command();
Command run_command();
Command detect_command();
Command bench_command();
Command verify_command();
Command profile_command();
Command inspect_command();
Command doctor_command();

}  // namespace ingot::cli
