#pragma once

#include "cli/command.h"
#include "compiler/session.h"

// Options that several commands take, each group with its reader.
namespace ingot::cli {

Option bind_option();
/// --input-shape, --dim and --bind.
Options model_options();
/// The model is the first operand.
ModelSource read_model_source(const Arguments& arguments);

/// --target and --threads.
Options target_options();
/// Those, and what else decides the code.
Options compile_options();
CompileOptions read_compile_options(const Arguments& arguments);

/// --input and --threads.
Options session_options();
InputFiles read_input_files(const Arguments& arguments);
/// 0 if none is given.
int read_threads(const Arguments& arguments);

/// Those, with --runs, --plan and --json.
Options timing_options();
std::optional<int64_t> read_runs(const Arguments& arguments);
/// Reads the inputs that are given, and invents the others.
void prepare_inputs(Session& session, const Arguments& arguments, Reporter& reporter);

/// The pieces of `text` between separators.
std::vector<std::string> split(const std::string& text, char separator);

}  // namespace ingot::cli
