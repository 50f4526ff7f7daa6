#include "codegen/artifact/writer.h"
#include "compiler/compiler.h"
#include "compiler/stages.h"
#include "support/error.h"

namespace ingot {
namespace {

Listing listing_named(const std::string& name) {
  if (name == "graph") return Listing::Graph;
  if (name == "loops") return Listing::Loops;
  if (name == "llvm") return Listing::Llvm;
  if (name == "asm") return Listing::Assembly;
  refuse("cannot emit '{}' for this target; choose from graph, loops, llvm and asm", name);
}

}  // namespace

void compile(const ModelSource& model, const std::string& folder, const CompileOptions& options,
             Reporter& reporter) {
  const Target target = target_of(options);
  std::map<std::string, std::string> listings;
  GenerateOptions generation;
  generation.limits = limits_of(options);
  for (const std::string& name : options.emit) generation.listings.insert(listing_named(name));
  generation.on_listing = [&](const std::string& name, const std::string& text) {
    listings[name] = text;
  };
  generation.on_progress = [&](size_t done, size_t total) {
    reporter.progress("compiling kernels", done, total);
  };

  const std::vector<Program> programs = build_programs(model, reporter);
  const CompiledModel compiled = generate(programs, target, generation);
  reporter.progress("writing", 0, 0);
  write_artifact(compiled, folder, listings);
}

}  // namespace ingot
