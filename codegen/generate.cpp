#include "codegen/generate.h"

#include <algorithm>
#include <mutex>

#include "codegen/cuda/source.h"
#include "codegen/lower_task.h"
#include "codegen/object/object_code.h"
#include "support/error.h"
#include "support/parallel.h"

namespace ingot {
namespace {

struct BuiltKernel {
  KernelInfo info;
  std::vector<KernelInput> inputs;
  std::string loops;
  ObjectCode code;
};

std::vector<int64_t> argument_bytes(const Kernel& kernel) {
  std::vector<int64_t> bytes;
  const auto add = [&](const Value& buffer) {
    bytes.push_back(buffer.count() * size_of(buffer.dtype()));
  };
  for (const KernelInput& input : kernel.inputs) add(input.buffer);
  for (const Value& output : kernel.outputs) add(output);
  return bytes;
}

BuiltKernel build_kernel(const Task& task, const std::string& key, size_t number,
                         const std::optional<Schedule>& schedule, const Target& target,
                         const GenerateOptions& options) {
  Chooser chooser = schedule ? Chooser::replaying(*schedule) : Chooser();
  Kernel kernel = lower_task(task, target, options.limits, chooser);
  BuiltKernel built;
  built.info = {
      .symbol = fmt::format("{}_{}_{}", options.symbol_prefix, kernel.template_name, number),
      .task_key = key,
      .schedule = kernel.template_name,
      .flop = count_flop(task),
      .shared_scratch_bytes = kernel.shared_scratch_bytes,
      .thread_scratch_bytes = kernel.thread_scratch_bytes};
  if (target.gpu && !kernel.runs_on_gpu) built.info.host_copies = argument_bytes(kernel);
  if (!chooser.answers().empty()) built.info.schedule += " " + to_string(chooser.answers());
  if (options.listings.contains(Listing::Loops)) {
    built.loops = fmt::format("kernel {}  # {}; {}\n{}\n", built.info.symbol, summarize(task),
                              built.info.schedule, to_string(kernel));
  }
  const ObjectListings listings{.llvm = options.listings.contains(Listing::Llvm),
                                .assembly = options.listings.contains(Listing::Assembly),
                                .cuda = options.listings.contains(Listing::Cuda)};
  built.code = options.compile && !listings.llvm && !listings.assembly && !listings.cuda
                   ? options.compile(kernel, built.info.symbol, chooser.answers())
                   : build_object(kernel, built.info.symbol, target, listings);
  if (!built.code.cuda_text.empty()) {
    built.code.cuda_text = fmt::format("\n// {}\n// {}\n{}", summarize(task), built.info.schedule,
                                       built.code.cuda_text);
  }
  built.inputs = std::move(kernel.inputs);
  return built;
}

std::vector<BuiltKernel> build_kernels(const std::vector<TaskGroup>& groups, const Target& target,
                                       const GenerateOptions& options) {
  std::vector<std::optional<Schedule>> schedules;
  for (const TaskGroup& group : groups) {
    schedules.push_back(options.schedule_for ? options.schedule_for(*group.task) : std::nullopt);
  }
  std::vector<BuiltKernel> kernels(groups.size());
  std::mutex progress;
  size_t done = 0;
  parallel_for_each(groups.size(), [&](size_t i) {
    kernels[i] = build_kernel(*groups[i].task, groups[i].key, i, schedules[i], target, options);
    const std::scoped_lock lock(progress);
    if (options.on_progress) options.on_progress(++done, groups.size());
  });
  return kernels;
}

void write_listings(const std::vector<Program>& programs, const std::vector<BuiltKernel>& kernels,
                    const GenerateOptions& options) {
  const auto write = [&](Listing listing, const char* file, const auto& parts, const auto& text_of,
                         std::string text = "") {
    if (!options.listings.contains(listing) || !options.on_listing) return;
    for (const auto& part : parts) text += text_of(part);
    options.on_listing(file, text);
  };
  write(Listing::Graph, "model_tasks.txt", programs, [](const Program& p) { return to_string(p); });
  write(Listing::Loops, "model_loops.txt", kernels, [](const BuiltKernel& k) { return k.loops; });
  write(Listing::Llvm, "model.ll", kernels, [](const BuiltKernel& k) { return k.code.llvm_text; });
  write(Listing::Assembly, "model.s", kernels,
        [](const BuiltKernel& k) { return k.code.assembly_text; });
  write(
      Listing::Cuda, "model_kernel.cu", kernels,
      [](const BuiltKernel& k) { return k.code.cuda_text; }, std::string(cuda::prelude()));
}

}  // namespace

void Generator::add_level(const std::vector<Program>& programs, const Target& target,
                          const GenerateOptions& options) {
  INGOT_CHECK(!programs.empty());
  model_.device = target.gpu ? "cuda" : "cpu";
  model_.architecture = target.triple().substr(0, target.triple().find('-'));
  model_.metadata = programs.front().metadata;
  CompiledLevel& level = model_.plans.empty() ? model_ : model_.higher_levels.emplace_back();
  level = {to_string(target), target.cpu, target.features, target.threads};

  std::vector<BuiltKernel> kernels = build_kernels(group_tasks(programs), target, options);
  write_listings(programs, kernels, options);

  KernelTable table;
  for (BuiltKernel& kernel : kernels) {
    table[kernel.info.task_key] = {static_cast<int>(level.kernels.size()),
                                   std::move(kernel.inputs)};
    level.kernels.push_back(std::move(kernel.info));
    objects_.push_back({std::move(kernel.code.object)});
  }
  // A model that only copies its inputs still gets a library, which the linker needs an object for.
  if (objects_.empty()) {
    objects_.push_back(compile_kernel({}, options.symbol_prefix + "_nothing", target));
  }
  level.plans = build_plans(programs, table, parameters_);
}

CompiledModel Generator::finish() {
  model_.library = link_library(objects_);
  model_.parameters = std::move(parameters_).take();
  return std::move(model_);
}

CompiledModel generate(const std::vector<Program>& programs, const Target& target,
                       const GenerateOptions& options) {
  Generator generator;
  generator.add_level(programs, target, options);
  return generator.finish();
}

}  // namespace ingot
