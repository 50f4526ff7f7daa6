#include <algorithm>

#include "codegen/artifact/static_model.h"
#include "compiler/notes.h"
#include "compiler/stages.h"
#include "graph/precision/quantizer/preparation.h"
#include "ingot/compiler.hpp"
#include "tuner/database/catalog.h"

namespace ingot {
namespace {

/// Makes `generation` replay the catalog's winners for `target`. Returns what was found.
std::string use_catalog(const Catalog& catalog, const std::vector<Program>& programs,
                        const Target& target, GenerateOptions& generation) {
  const ChosenSchedules chosen =
      choose_schedules(catalog, group_tasks(programs), target, generation.limits);
  generation.schedule_for = [schedules = chosen.schedules](const Task& task) {
    const auto found = schedules.find(key_of(task));
    return found != schedules.end() ? std::optional(found->second) : std::nullopt;
  };
  return chosen.report;
}

std::string as_identifier(std::string name) {
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

}  // namespace

void compile(const ModelSource& model, const std::string& folder, const CompileOptions& options,
             Reporter& reporter) {
  check_options(options);
  // Calibrating takes a while, so what would make it vain is found first.
  if (!options.calibrate.empty()) require_writable(folder);
  compile_prepared(prepare_model(model, options, reporter), model.path, folder, options, reporter);
}

void compile_prepared(const PreparedModel& model, const std::string& path,
                      const std::string& folder, const CompileOptions& options,
                      Reporter& reporter) {
  const std::vector<Target> levels = levels_of(options, is_quantized_already(model.graphs.front()));
  note_missing_bfloat16(levels, options.precision, reporter);
  const bool is_static = !options.static_name.empty();
  std::map<std::string, std::string> extra_files = model.files;
  GenerateOptions common = generate_options_of(options, extra_files);
  if (is_static) common.symbol_prefix = static_symbol(options.static_name);
  Catalog catalog;
  if (!options.database.empty()) {
    catalog = read_catalog(options.database, [&](const std::string& text) { reporter.note(text); });
  }

  // Each level takes the whole way, as it would alone.
  Generator generator;
  for (const Target& level : levels) {
    const std::string which = levels.size() > 1 ? " for " + level.cpu : "";
    const std::vector<Program> programs =
        build_programs(model.graphs, level, common.limits, reporter, catalog);
    if (&level == &levels.back()) note_slow_kernels(programs, reporter);
    GenerateOptions generation = common;
    if (levels.size() > 1) generation.symbol_prefix += "_" + as_identifier(level.cpu);
    generation.on_progress = [&](size_t done, size_t total) {
      reporter.progress("compiling kernels" + which, done, total);
    };
    if (!options.database.empty()) {
      const std::string report = use_catalog(catalog, programs, level, generation);
      reporter.note(levels.size() > 1 ? level.cpu + ": " + report : report);
    }
    generator.add_level(programs, level, generation);
  }

  const CompiledModel compiled = generator.finish();
  reporter.progress("writing", 0, 0);
  if (is_static) {
    extra_files.merge(
        static_files(common.symbol_prefix, compiled, generator.objects(), levels.front()));
  }
  write_artifact(compiled, folder, extra_files);
  note_growth(compiled, path, reporter);
  if (!model.report.empty()) reporter.note(model.report);
}

}  // namespace ingot
