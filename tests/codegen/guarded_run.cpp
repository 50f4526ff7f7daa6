#include "codegen/guarded_run.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <numeric>

#include "codegen/drawn_schedule.h"
#include "graph/ir/printer.h"
#include "runtime/execution/kernel_host.h"
#include "runtime/loading/library.h"
#include "runtime/platform/cpu.h"
#include "support/arithmetic.h"

namespace ingot {
namespace {

// A NaN in every float type.
constexpr int kPoison = 0xFF;
constexpr uint64_t kRunsOfARange = 5;

class GuardedMemory {
 public:
  GuardedMemory(int64_t bytes, bool touches_end)
      : bytes_(bytes), page_(getpagesize()), mapped_(round_up(bytes, page_) + 2 * page_) {
    base_ = static_cast<std::byte*>(
        mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(base_ + page_, mapped_ - 2 * page_, PROT_READ | PROT_WRITE);
    std::memset(base_ + page_, kPoison, mapped_ - 2 * page_);
    data_ = touches_end ? base_ + mapped_ - page_ - bytes : base_ + page_;
  }
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory() { munmap(base_, mapped_); }

  std::byte* data() const { return data_; }
  void poison() const { std::memset(data_, kPoison, bytes_); }

 private:
  int64_t bytes_;
  int64_t page_;
  int64_t mapped_;
  std::byte* base_;
  std::byte* data_;
};

const IngotMath* math_table() {
  const IngotMath* table = nullptr;
  void* const argument = static_cast<void*>(&table);
  engine::KernelHost({}).call(
      [](void* const* arguments, IngotKernelContext* context) {
        *static_cast<const IngotMath**>(arguments[0]) = context->math;
      },
      &argument);
  return table;
}

struct ShuffledContext : IngotKernelContext {
  const GuardedMemory* thread_scratch;
  Dice* dice;

  static void run(IngotKernelContext* base, IngotPhase phase, void* const* arguments,
                  int64_t items) {
    const auto* self = static_cast<ShuffledContext*>(base);
    std::vector<int64_t> order(items);
    std::iota(order.begin(), order.end(), 0);
    for (int64_t i = 0; i < items; ++i) {
      std::swap(order[i], order[self->dice->between(i, items - 1)]);
      self->thread_scratch->poison();
      phase(arguments, base, order[i], self->thread_scratch->data());
    }
  }
};

// The byte offset of each element of a strided tensor, of which only `extents` are taken.
std::vector<int64_t> offsets_of(const Extents& extents, const Extents& strides, DType type) {
  std::vector<int64_t> offsets = {0};
  for (size_t d = 0; d < extents.size(); ++d) {
    std::vector<int64_t> inner;
    for (const int64_t outer : offsets) {
      for (int64_t i = 0; i < extents[d]; ++i)
        inner.push_back(outer + i * strides[d] * size_of(type));
    }
    offsets = std::move(inner);
  }
  return offsets;
}

// Where a kernel's argument lies in one run.
struct Box {
  Box(DType type, const Extents& extents, const Extents& strides, int64_t offset)
      : offsets(offsets_of(extents, strides, type)),
        first(offset * size_of(type)),
        element(size_of(type)),
        span(offsets.empty() ? 0 : std::ranges::max(offsets) + element) {}

  // All in bytes. The offsets and the span count from `first`.
  std::vector<int64_t> offsets;
  int64_t first;
  int64_t element;
  int64_t span;
};

class PlanRunner {
 public:
  PlanRunner(const CompiledModel& model, const std::vector<Tensor>& inputs, uint64_t seed)
      : PlanRunner(model, model.levels[0].kernels, model.levels[0].plans[0], inputs, seed) {
    if (const auto& preparation = model.levels[0].preparation) {
      PlanRunner preparer(model, preparation->kernels, preparation->plan, inputs, seed);
      preparer.run();
      prepared_ = std::move(preparer.arena_);
    }
  }

  PlanRunner(const CompiledModel& model, const std::vector<KernelInfo>& kernels, const Plan& plan,
             const std::vector<Tensor>& inputs, uint64_t seed)
      : model_(model),
        kernels_(kernels),
        plan_(plan),
        library_({model.library.data(), model.library.size()}),
        inputs_(inputs),
        arena_(plan_.arena_bytes, std::byte{kPoison}),
        dice_(seed) {
    engine::require_cpu(std::string(engine::host_architecture()), model.levels[0].cpu_features);
    for (const Port& port : plan_.outputs) outputs_.emplace_back(port.dtype, port.extents);
  }

  RunResult run() {
    take_dimensions();
    execute(plan_.steps);
    for (size_t i = 0; i < outputs_.size(); ++i) result_.outputs.push_back(at_true_size(i));
    for (const KernelInfo& kernel : kernels_) result_.schedules += kernel.schedule + "\n";
    return result_;
  }

 private:
  std::byte* address(const BufferRef& ref) {
    switch (ref.space) {
      case BufferRef::Space::Arena: return arena_.data() + ref.offset;
      case BufferRef::Space::Parameter:
        return model_.parameters[ref.index].data.constant().bytes().data() + ref.offset;
      case BufferRef::Space::Prepared: return prepared_.data() + ref.offset;
      case BufferRef::Space::Input: return inputs_[ref.index].bytes().data() + ref.offset;
      default: return outputs_[ref.index].bytes().data() + ref.offset;
    }
  }

  int64_t& integer(const BufferRef& ref) { return *reinterpret_cast<int64_t*>(address(ref)); }
  bool is_true(const BufferRef& ref) { return *address(ref) != std::byte{0}; }

  void take_dimensions() {
    dimensions_.resize(plan_.dimensions.size());
    for (size_t i = 0; i < plan_.inputs.size(); ++i) {
      for (size_t d = 0; const Formula& size : plan_.inputs[i].true_extents) {
        if (size.kind == Formula::Kind::Dimension)
          dimensions_[size.number] = inputs_[i].extents()[d];
        ++d;
      }
    }
    for (size_t d = 0; d < dimensions_.size(); ++d) {
      integer(plan_.dimensions[d].symbol) = dimensions_[d] / plan_.dimensions[d].step;
    }
  }

  int64_t evaluate(const Formula& size) {
    using Kind = Formula::Kind;
    if (size.kind == Kind::Number) return size.number;
    if (size.kind == Kind::Dimension) return dimensions_[size.number];
    if (size.kind == Kind::Stored) return integer(size.address);
    static const std::map<Kind, Op> ops = {{Kind::Add, Op::Add},      {Kind::Mul, Op::Mul},
                                           {Kind::Div, Op::FloorDiv}, {Kind::Mod, Op::FloorMod},
                                           {Kind::Min, Op::Min},      {Kind::Max, Op::Max}};
    return binary(ops.at(size.kind), evaluate(size.operands[0]), evaluate(size.operands[1]))
        .constant()
        .as_integer();
  }

  Extents evaluate(const std::vector<Formula>& sizes, Extents fixed) {
    for (size_t d = 0; d < sizes.size(); ++d) fixed[d] = evaluate(sizes[d]);
    return fixed;
  }

  Box box_of(const KernelArgument& argument, const KernelStep& step) {
    // A suppression finds the size of its second output.
    if (step.outputs.size() > 1 && &argument == &step.outputs.back()) {
      return {argument.dtype, argument.extents, argument.strides, 0};
    }
    return {argument.dtype, evaluate(argument.true_extents, argument.extents),
            evaluate(argument.true_strides, argument.strides),
            argument.offset ? evaluate(*argument.offset) : 0};
  }

  Tensor at_true_size(size_t output) {
    const Port& port = plan_.outputs[output];
    const Tensor result(port.dtype, evaluate(port.true_extents, port.extents));
    std::copy_n(outputs_[output].bytes().data(), result.bytes().size(), result.bytes().data());
    return result;
  }

  void execute(const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      if (const auto* kernel = std::get_if<KernelStep>(&step.action)) {
        call(*kernel);
      } else if (const auto* copy = std::get_if<CopyStep>(&step.action)) {
        const int64_t slot = copy->slot ? integer(*copy->slot) : 0;
        std::memcpy(address(copy->to) + slot * copy->bytes, address(copy->from), copy->bytes);
      } else if (const auto* branch = std::get_if<IfStep>(&step.action)) {
        execute(is_true(branch->condition) ? branch->then_steps : branch->else_steps);
      } else if (const auto* require = std::get_if<RequireStep>(&step.action)) {
        result_.faulted = result_.faulted || !is_true(require->condition);
      } else {
        const auto& loop = std::get<LoopStep>(step.action);
        int64_t& counter = integer(loop.counter);
        for (counter = 0; counter < integer(loop.trip_count) && is_true(loop.condition);
             ++counter) {
          execute(loop.body);
        }
      }
    }
  }

  void call(const KernelStep& step) {
    const KernelInfo& info = kernels_[step.kernel];
    std::deque<GuardedMemory> memory;
    std::vector<void*> arguments;
    for (const auto* list : {&step.inputs, &step.outputs}) {
      for (const KernelArgument& argument : *list) {
        const Box box = box_of(argument, step);
        std::byte* data = memory.emplace_back(box.span, !dice_.one_in(4)).data();
        if (list == &step.inputs) std::copy_n(address(argument.buffer) + box.first, box.span, data);
        arguments.push_back(data - box.first);
      }
    }
    const GuardedMemory shared(info.shared_scratch_bytes, true);
    const GuardedMemory own(info.thread_scratch_bytes, true);
    static const IngotMath* const math = math_table();
    ShuffledContext context{
        {ShuffledContext::run, shared.data(), math, INGOT_FAULT_NONE}, &own, &dice_};
    library_.kernel(info.symbol)(arguments.data(), &context);
    result_.faulted = result_.faulted || context.fault != INGOT_FAULT_NONE;

    for (size_t i = 0; i < step.outputs.size(); ++i) {
      const KernelArgument& output = step.outputs[i];
      std::byte* written = memory[step.inputs.size() + i].data();
      const Box box = box_of(output, step);
      for (const int64_t offset : box.offsets) {
        std::memcpy(address(output.buffer) + box.first + offset, written + offset, box.element);
        std::memset(written + offset, kPoison, box.element);
      }
      EXPECT_EQ(std::count(written, written + box.span, std::byte{kPoison}), box.span)
          << info.schedule << " wrote outside its output";
    }
  }

  const CompiledModel& model_;
  const std::vector<KernelInfo>& kernels_;
  const Plan& plan_;
  engine::Library library_;
  const std::vector<Tensor>& inputs_;
  std::vector<Tensor> outputs_;
  Extents dimensions_;
  std::vector<std::byte> arena_;
  std::vector<std::byte> prepared_;
  Dice dice_;
  RunResult result_;
};

}  // namespace

Target random_target(Dice& dice) {
  Target target = parse_target("native");
  if (target.architecture == Target::Architecture::X86_64 && dice.one_in(5)) {
    target = parse_target("llvm -mcpu=x86-64");
  }
  target.vector_bytes = dice.pick<int>({16, 32, 32, 64});
  target.vector_registers = dice.pick<int>({16, 16, 32});
  target.threads = dice.pick<int>({1, 2, 3, 16});
  // Small caches make small tensors take several blocks.
  if (dice.one_in(2)) {
    target.l1_cache_bytes /= 32;
    target.l2_cache_bytes /= 32;
  }
  return target;
}

namespace {

CompiledModel compile_with(const Graph& graph, const RunOptions& options) {
  Dice dice(options.schedule_seed);
  GenerateOptions generation;
  generation.limits = options.limits;
  generation.schedule_for = [&](const Task& task) {
    return draw_schedule(task, options.target, options.limits, options.fixed,
                         options.schedule_seed != 0 ? &dice : nullptr);
  };
  if (options.schedule_seed % 3 == 2) generation.weights = WeightForm::Compact;
  Chooser arranger([&](const Choice& choice) {
    if (options.fixed.contains(choice.name)) return options.fixed.at(choice.name);
    return options.schedule_seed != 0 ? dice.between(0, 1) : choice.preferred;
  });
  Program program = build_program(graph, options.target, options.limits, arranger);
  if (options.forces_fast_algorithms) {
    for_each_task(program.body, [](Task& task) { task.needs_direct_sums = false; });
  }
  return generate({program}, options.target, generation);
}

// NaNs of both signs and with many payloads, of which each operation may keep any.
bool repeats_with_nans(const CompiledModel& model, const std::vector<Tensor>& inputs) {
  Dice dice(1);
  for (const Tensor& input : inputs) {
    for (int64_t i = 0; is_float(input.dtype()) && i < input.count(); i += dice.between(1, 16)) {
      const int64_t bits = (dice.one_in(2) ? -1 : INT64_MAX) - (dice.between(0, 31) << 45);
      input.set(i, Scalar::of_float(DType::Float64, std::bit_cast<double>(bits)));
    }
  }
  const RunResult first = PlanRunner(model, inputs, 1).run();
  const RunResult second = PlanRunner(model, inputs, 2).run();
  return std::ranges::equal(first.outputs, second.outputs, std::ranges::equal, &Tensor::bytes,
                            &Tensor::bytes);
}

testing::AssertionResult runs_correctly(const Graph& graph, const CompiledModel& model,
                                        const std::vector<Tensor>& inputs,
                                        const RunOptions& options,
                                        const std::string& expected_schedule) {
  const RunResult result = PlanRunner(model, inputs, options.schedule_seed).run();
  const std::vector<Tensor> wanted = interpret(graph, inputs);
  std::string complaint = result.faulted ? "a kernel reported a fault" : "";
  if (result.schedules.find(expected_schedule) == std::string::npos) {
    complaint = "no kernel has " + expected_schedule;
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Comparison comparison = compare(result.outputs[i], wanted[i]);
    if (!comparison.matches) complaint = fmt::format("output {}: {}", i, comparison.description);
  }
  if (complaint.empty() && !repeats_with_nans(model, inputs)) {
    complaint = "the bits of a NaN depend on the order of the work items";
  }
  if (complaint.empty()) return testing::AssertionSuccess();
  for (const Tensor& input : inputs) complaint += ", at " + to_string(input.extents());
  return testing::AssertionFailure()
         << complaint << "\nwith " << options.target.vector_bytes << "-byte vectors and\n"
         << result.schedules << "for\n"
         << to_string(graph);
}

}  // namespace

RunResult run_guarded(const Graph& graph, const std::vector<Tensor>& inputs,
                      const RunOptions& options) {
  const CompiledModel model = compile_with(graph, options);
  return PlanRunner(model, inputs, options.schedule_seed).run();
}

testing::AssertionResult compiles_correctly(const Graph& graph, const RunOptions& options,
                                            const std::string& expected_schedule) {
  const CompiledModel model = compile_with(graph, options);
  const uint64_t runs = model.levels[0].plans[0].dimensions.empty() ? 1 : kRunsOfARange;
  for (uint64_t run = 0; run < runs; ++run) {
    const std::vector<Tensor> inputs = random_inputs(graph, options.schedule_seed * runs + run);
    auto result = runs_correctly(graph, model, inputs, options, expected_schedule);
    if (!result) return result;
  }
  return testing::AssertionSuccess();
}

}  // namespace ingot
