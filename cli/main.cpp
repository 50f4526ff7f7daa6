#include <unistd.h>

#include <array>
#include <csignal>

#include "cli/command.h"
#include "cli/terminal.h"
#include "runtime/platform/error.h"
#include "support/error.h"
#include "support/files.h"

namespace ingot::cli {
namespace {

constexpr std::string_view kBugAdvice =
    "This is a bug in Ingot. Please report it, with the command and, if you can, the model.";

std::vector<Command> all_commands() {
  return {compile_command(), tune_command(),    run_command(),
          detect_command(),  bench_command(),   verify_command(),
          profile_command(), inspect_command(), doctor_command()};
}

std::string overview() {
  std::string text =
      "Usage: ingot COMMAND [ARGUMENT]...\n\n"
      "Compiles ONNX models ahead of time, for a small runtime.\n\nCommands:\n";
  for (const Command& command : all_commands()) {
    text += fmt::format("  {:9}{}\n", command.name, command.summary);
  }
  return text +
         "\n`ingot COMMAND --help` describes one, and `ingot --version` gives the version.\n\n"
         "Example:\n  ingot compile yolo11n.onnx -o out && ingot bench out";
}

ExitStatus execute(const Command& command, const std::vector<std::string>& words) {
  try {
    const Arguments arguments = parse_arguments(command, words);
    if (!arguments.has("help")) return command.run(arguments);
    std::string help = help_text(command);
    help.pop_back();
    print(help);
    return ExitStatus::Success;
  } catch (const UsageError& error) {
    print_message(
        fmt::format("ingot {0}: {1}\nSee `ingot {0} --help`.", command.name, error.what()));
    return ExitStatus::Usage;
  }
}

ExitStatus dispatch(std::vector<std::string> words) {
  if (words.size() == 2 && words[0] == "help") words = {words[1], "--help"};
  const std::string first = words.empty() ? "" : words[0];
  if (first == "--help" || first == "-h" || first == "help" || first == "--version") {
    print(first == "--version" ? fmt::format("ingot {}", ingot_version()) : overview());
    return ExitStatus::Success;
  }
  for (const Command& command : all_commands()) {
    if (command.name == first) return execute(command, {words.begin() + 1, words.end()});
  }
  if (!words.empty()) print_message(fmt::format("ingot: there is no command '{}'\n", first));
  print_message(overview());
  return ExitStatus::Usage;
}

ExitStatus report(const char* message, bool is_bug) {
  print_message(is_bug ? fmt::format("ingot: internal error: {}\n{}", message, kBugAdvice)
                       : fmt::format("ingot: error: {}", message));
  return is_bug ? ExitStatus::Bug : ExitStatus::Failure;
}

void on_crash(int /*signal*/) {
  write_all(STDERR_FILENO, bytes_of("ingot: internal error: the program crashed\n"));
  write_all(STDERR_FILENO, bytes_of(kBugAdvice));
  write_all(STDERR_FILENO, bytes_of("\n"));
  _exit(static_cast<int>(ExitStatus::Bug));
}

/// A closed pipe and a file size limit become errors of the write, and a crash an exit status.
void handle_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // The crash may be that the stack has run out.
  static std::array<char, 1 << 16> spare_stack;
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_size = spare_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_handler = on_crash;
  action.sa_flags = SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP}) {
    sigaction(signal, &action, nullptr);
  }
}

ExitStatus run(const std::vector<std::string>& words) {
  handle_signals();
  try {
    return dispatch(words);
  } catch (const UserError& error) {
    return report(error.what(), false);
  } catch (const engine::Error& error) {
    return report(error.what(), error.status() == INGOT_ERROR_INTERNAL);
  } catch (const std::bad_alloc&) {
    return report("out of memory; the model or its shapes are too large for this machine", false);
  } catch (const std::exception& error) {
    return report(error.what(), true);
  }
}

}  // namespace
}  // namespace ingot::cli

int main(int argc, char** argv) {
  return static_cast<int>(ingot::cli::run({argv + 1, argv + argc}));
}
