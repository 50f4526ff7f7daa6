#include "codegen/generate.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "codegen/backends.h"
#include "codegen/loop/operand_type.h"
#include "codegen/lower_task.h"
#include "codegen/shared_weights.h"
#include "codegen/target/processors.h"
#include "support/error.h"
#include "support/parallel.h"

namespace ingot {
namespace {

/// In the order of Listing.
constexpr std::array kListingFiles = {"model_tasks.txt", "model_loops.txt", "model.ll", "model.s",
                                      "model_kernel.cu"};

struct BuiltKernel {
  KernelInfo info;
  std::vector<KernelInput> inputs;
  Packing packing;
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

BuiltKernel build_kernel(const TaskGroup& group, size_t number, Chooser chooser,
                         const Packing& shared_packing, const Target& target,
                         const GenerateOptions& options) {
  const Task& task = *group.task;
  Kernel kernel = lower_task_sharing(task, target, options.limits, chooser, shared_packing);
  KernelInfo info{
      .symbol = fmt::format("{}_{}_{}", options.symbol_prefix, kernel.template_name, number),
      .task_key = group.key,
      .schedule = kernel.template_name,
      .flop = count_flop(task),
      .shared_scratch_bytes = kernel.shared_scratch_bytes,
      .thread_scratch_bytes = kernel.thread_scratch_bytes};
  if (const Backend& backend = backend_for(target); backend.host() != nullptr)
    (kernel.device == backend.device() ? info.spans : info.host_copies) = argument_bytes(kernel);
  const TiledReduction* anchor = anchor_of(task.structure);
  info.operands = narrow_operand_type(kernel).value_or(
      anchor != nullptr ? accumulator_type(anchor->reduction.dtype()) : DType::Float32);
  if (!chooser.answers().empty()) info.schedule += " " + to_string(chooser.answers());

  const bool lists_object = options.listings.upper_bound(Listing::Loops) != options.listings.end();
  ObjectCode code = options.compile && !lists_object
                        ? options.compile(kernel, info.symbol, chooser.answers())
                        : build_object(kernel, info.symbol, target, options.listings);
  if (options.listings.contains(Listing::Loops)) {
    code.listings[Listing::Loops] = fmt::format("kernel {}  # {}; {}\n{}\n", info.symbol,
                                                summarize(task), info.schedule, to_string(kernel));
  }
  if (const auto source = code.listings.find(Listing::Cuda); source != code.listings.end()) {
    source->second.insert(0, fmt::format("\n// {}\n// {}\n", summarize(task), info.schedule));
  }
  return {std::move(info), std::move(kernel.inputs), std::move(kernel.packing), std::move(code)};
}

std::vector<BuiltKernel> build_kernels(const std::vector<TaskGroup>& groups,
                                       const std::vector<size_t>& leaders, const Target& target,
                                       const GenerateOptions& options) {
  std::vector<Chooser> choosers;
  for (const TaskGroup& group : groups) {
    const auto schedule = options.schedule_for ? options.schedule_for(*group.task) : std::nullopt;
    choosers.push_back(schedule ? Chooser::replaying(*schedule) : Chooser());
  }
  std::vector<BuiltKernel> kernels(groups.size());
  std::mutex progress;
  size_t done = 0;
  // Leaders come first, since they decide how shared weights are packed.
  for (const bool leads : {true, false}) {
    parallel_for_each(groups.size(), [&](size_t i) {
      if ((leaders[i] == i) != leads) return;
      kernels[i] = build_kernel(groups[i], i, choosers[i],
                                leads ? Packing() : kernels[leaders[i]].packing, target, options);
      const std::scoped_lock lock(progress);
      if (options.on_progress) options.on_progress(++done, groups.size());
    });
  }
  return kernels;
}

void write_listings(const std::vector<Program>& programs, std::vector<BuiltKernel>& kernels,
                    const Backend& backend, const GenerateOptions& options) {
  for (const Listing listing : options.listings) {
    std::string text = backend.preamble(listing);
    for (const Program& program : programs)
      text += listing == Listing::Graph ? to_string(program) : "";
    for (BuiltKernel& kernel : kernels) text += kernel.code.listings[listing];
    if (options.on_listing)
      options.on_listing(kListingFiles.at(static_cast<size_t>(listing)), text);
  }
}

bool is_compact(const std::vector<Program>& programs, const KernelTable& kernels, WeightForm form) {
  if (form == WeightForm::Packed) return false;
  int64_t all = 0;
  int64_t widened = 0;
  bool can_prepare = false;
  const auto measure = [&](const Value& constant) {
    all += constant.count();
    if (widens_half_weights(constant)) widened += constant.count();
    can_prepare = can_prepare || can_be_prepared(constant);
    return BufferRef();
  };
  for (const Program& program : programs) build_plan(program, kernels, measure);
  // A few widened biases are not worth a slower load.
  return can_prepare && (form == WeightForm::Compact || 16 * widened > all);
}

std::vector<std::string> required_features(const Target& target,
                                           std::span<const ObjectCode> objects) {
  const std::vector<std::string> basic = basic_features(target);
  std::set<std::string> features(basic.begin(), basic.end());
  for (const ObjectCode& code : objects) {
    features.insert(code.narrow_features.begin(), code.narrow_features.end());
  }
  return {features.begin(), features.end()};
}

}  // namespace

KernelTable Generator::add_kernels(const std::vector<Program>& programs, const Target& target,
                                   const GenerateOptions& options, std::vector<KernelInfo>& infos) {
  const std::vector<TaskGroup> groups = group_tasks(programs);
  std::vector<BuiltKernel> kernels =
      build_kernels(groups, find_packing_leaders(programs, groups, fingerprints_), target, options);
  write_listings(programs, kernels, backend_for(target), options);
  KernelTable table;
  for (BuiltKernel& kernel : kernels) {
    table[kernel.info.task_key] = {static_cast<int>(infos.size()), std::move(kernel.inputs)};
    infos.push_back(std::move(kernel.info));
    objects_.push_back({std::move(kernel.code.object), {}, kernel.code.narrow_features});
  }
  return table;
}

Preparation Generator::make_preparation(const PreparedConstants& constants, const Target& target,
                                        const GenerateOptions& options) {
  Preparation preparation;
  const KernelTable kernels =
      add_kernels({constants.program()}, host_of(target),
                  {.symbol_prefix = options.symbol_prefix + "_pack"}, preparation.kernels);
  preparation.plan = build_plan(constants.program(), kernels,
                                [&](const Value& source) { return parameters_.add(source); });
  return preparation;
}

void Generator::add_level(const std::vector<Program>& programs, const Target& target,
                          const GenerateOptions& options) {
  INGOT_CHECK(!programs.empty());
  model_.device = backend_for(target).device();
  model_.architecture = target.triple().substr(0, target.triple().find('-'));
  for (const Program& program : programs)
    model_.metadata.insert(program.metadata.begin(), program.metadata.end());
  CompiledLevel level{.target = to_string(target),
                      .cpu = target.cpu,
                      .threads = target.threads,
                      .precision = to_string(target.precision)};
  const size_t first_object = objects_.size();
  const KernelTable kernels = add_kernels(programs, target, options, level.kernels);
  // A model that only copies its inputs still gets a library, which the linker needs an object for.
  if (objects_.empty())
    objects_.push_back(embed_data("", options.symbol_prefix + "_nothing", target));

  const bool compact = is_compact(programs, kernels, options.weights);
  PreparedConstants prepared(fingerprints_);
  for (const Program& program : programs) {
    level.plans.push_back(build_plan(program, kernels, [&](const Value& constant) {
      return compact ? prepared.add(constant) : parameters_.add(constant);
    }));
  }
  if (compact) level.preparation = make_preparation(prepared, target, options);
  level.cpu_features = required_features(target, std::span(objects_).subspan(first_object));
  model_.levels.push_back(std::move(level));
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
