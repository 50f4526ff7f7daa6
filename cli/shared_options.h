#pragma once

#include "cli/command.h"
#include "tools/session.h"

// Options that several commands take, each group with its reader.
namespace ingot::cli {

Option bind_option();
/// --input-shape, --dim, --bind and --image-input.
Options model_options();
/// The model is the first operand.
ModelSource read_model_source(const Arguments& arguments);

/// --target, --precision and --threads.
Options target_options();
/// The options that limit the templates' algorithms.
Options limit_options();
/// --calibrate and --max-error.
Options calibration_options();
/// Those three groups, --emit and --static.
Options compile_options();
CompileOptions read_compile_options(const Arguments& arguments);

Option runner_option();
Option task_option(std::string help);
std::set<size_t> read_task_numbers(const Arguments& arguments);

Option level_option();
/// --input, --threads and --level.
Options session_options();
/// The folder is the first operand.
Session open_session(const Arguments& arguments);
InputFiles read_input_files(const Arguments& arguments);
/// 0 if none is given.
int read_threads(const Arguments& arguments);

/// Those, with --runs, --plan and --json.
Options timing_options();
/// Which sizes of its ranges a compiled model is run at.
Options shape_options();
void read_shapes(Session& session, const Arguments& arguments);
std::optional<int64_t> read_runs(const Arguments& arguments);
/// Reads the inputs that are given, and invents the others.
void prepare_inputs(Session& session, const Arguments& arguments, Reporter& reporter);

}  // namespace ingot::cli
