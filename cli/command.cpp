#include "cli/command.h"

#include <fmt/core.h>

#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <charconv>
#include <sstream>

namespace ingot::cli {
namespace {

namespace po = boost::program_options;

po::options_description describe(const Command& command) {
  constexpr unsigned kColumns = 100;
  po::options_description description("Options", kColumns);
  for (const Option& option : command.options) {
    if (option.value.empty()) {
      description.add_options()(option.name.c_str(), option.help.c_str());
    } else {
      description.add_options()(option.name.c_str(),
                                po::value<std::string>()->value_name(option.value),
                                option.help.c_str());
    }
  }
  description.add_options()("help,h", "show this text");
  return description;
}

std::vector<po::option> split_options(const Command& command,
                                      const std::vector<std::string>& words) {
  // An abbreviation that works today could become ambiguous in a later release.
  constexpr int kStyle =
      po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
  const po::options_description description = describe(command);
  try {
    return po::command_line_parser(words).options(description).style(kStyle).run().options;
  } catch (const po::error& error) {
    throw UsageError(error.what());
  }
}

}  // namespace

std::vector<std::string> Arguments::all(const std::string& name) const {
  return has(name) ? values.at(name) : std::vector<std::string>();
}

std::optional<std::string> Arguments::text(const std::string& name) const {
  return has(name) ? std::optional(values.at(name).front()) : std::nullopt;
}

std::string Arguments::required(const std::string& name) const {
  if (!has(name)) throw UsageError(fmt::format("--{} is required", name));
  return values.at(name).front();
}

std::optional<int64_t> Arguments::integer(const std::string& name, int64_t least,
                                          int64_t most) const {
  if (!has(name)) return std::nullopt;
  const std::string_view given = values.at(name).front();
  int64_t value = 0;
  const auto [end, error] = std::from_chars(given.begin(), given.end(), value);
  if (error != std::errc() || end != given.end() || value < least || value > most) {
    throw UsageError(
        fmt::format("--{} takes a whole number from {} to {}, not '{}'", name, least, most, given));
  }
  return value;
}

Arguments parse_arguments(const Command& command, const std::vector<std::string>& words) {
  Arguments arguments;
  for (const po::option& option : split_options(command, words)) {
    auto& list =
        option.position_key >= 0 ? arguments.operands : arguments.values[option.string_key];
    list.push_back(option.value.empty() ? "" : option.value.front());
  }
  if (arguments.has("help")) return arguments;

  for (const Option& option : command.options) {
    const std::string name = option.name.substr(0, option.name.find(','));
    if (!option.repeatable && arguments.all(name).size() > 1) {
      throw UsageError(fmt::format("--{} is given more than once", name));
    }
  }
  const size_t given = arguments.operands.size();
  const size_t wanted = command.operands.size();
  if (given < wanted) throw UsageError(fmt::format("{} is missing", command.operands[given]));
  if (given > wanted) {
    throw UsageError(fmt::format("unexpected argument '{}'", arguments.operands[wanted]));
  }
  return arguments;
}

std::string help_text(const Command& command) {
  std::ostringstream text;
  text << "Usage: ingot " << command.name;
  for (const std::string& operand : command.operands) text << ' ' << operand;
  text << " [OPTION]...\n\n" << command.description << "\n\n" << describe(command);
  text << (command.examples.size() > 1 ? "\nExamples:\n" : "\nExample:\n");
  for (const std::string& example : command.examples) text << "  " << example << '\n';
  return text.str();
}

Options join(const std::vector<Options>& lists) {
  Options all;
  for (const Options& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

}  // namespace ingot::cli
