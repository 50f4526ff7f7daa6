#include "codegen/artifact/writer.h"
#include "compiler/compiler.h"
#include "compiler/stages.h"
#include "tuner/database/catalog.h"

namespace ingot {

void compile(const ModelSource& model, const std::string& folder, const CompileOptions& options,
             Reporter& reporter) {
  const Target target = target_of(options);
  std::map<std::string, std::string> listings;
  GenerateOptions generation = generate_options_of(options, listings);
  generation.on_progress = [&](size_t done, size_t total) {
    reporter.progress("compiling kernels", done, total);
  };
  const std::vector<Program> programs = build_programs(model, target, reporter);

  if (!options.database.empty()) {
    const Catalog catalog =
        read_catalog(options.database, [&](const std::string& text) { reporter.note(text); });
    const ChosenSchedules chosen =
        choose_schedules(catalog, group_tasks(programs), target, generation.limits);
    reporter.note(chosen.report);
    generation.schedule_for = [schedules = chosen.schedules](const Task& task) {
      const auto found = schedules.find(key_of(task));
      return found != schedules.end() ? std::optional(found->second) : std::nullopt;
    };
  }

  const CompiledModel compiled = generate(programs, target, generation);
  reporter.progress("writing", 0, 0);
  write_artifact(compiled, folder, listings);
}

}  // namespace ingot
