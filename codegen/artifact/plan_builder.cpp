#include "codegen/artifact/plan_builder.h"

#include "support/overloaded.h"

namespace ingot {
namespace {

class PlanBuilder {
 public:
  PlanBuilder(const Program& program, const KernelTable& kernels, const ConstantPlacer& place)
      : program_(program), kernels_(kernels), place_constant_(place) {
    for (int i = 0; i < std::ssize(program.inputs); ++i) {
      ports_[program.inputs[i]] = {BufferRef::Space::Input, i, 0};
    }
    for (int i = 0; i < std::ssize(program.outputs); ++i) {
      ports_[program.outputs[i]] = {BufferRef::Space::Output, i, 0};
    }
  }

  Plan build() {
    Plan plan{.arena_bytes = program_.arena_bytes, .steps = steps(program_.body)};
    plan.inputs = ports(program_.inputs, program_.input_names);
    plan.outputs = ports(program_.outputs, program_.output_names);
    plan.buffers = std::move(buffers_);
    return plan;
  }

 private:
  BufferRef use_arena(const Value& root) {
    const int64_t offset = program_.arena_offsets.at(root);
    const auto [entry, is_new] = buffer_numbers_.try_emplace(root, buffers_.size());
    if (is_new) {
      buffers_.push_back({root.name(), offset, root.count() * size_of(root.dtype()), calls_});
    }
    buffers_[entry->second].last_call = calls_;
    return {BufferRef::Space::Arena, 0, offset};
  }

  BufferRef address(const Value& value) {
    if (value.is_constant()) return place_constant_(value);
    const Placement& place = program_.placements.at(value);
    const auto port = ports_.find(place.root);
    BufferRef buffer = port != ports_.end() ? port->second : use_arena(place.root);
    buffer.offset += place.offset * size_of(value.dtype());
    return buffer;
  }

  std::vector<std::optional<BufferRef>> sizes(const Value& value) {
    std::vector<std::optional<BufferRef>> result;
    for (const Dim& dim : value.shape()) {
      result.push_back(dim.is_static() ? std::nullopt : std::optional(address(dim.size)));
    }
    return result;
  }

  std::vector<Port> ports(const std::vector<Value>& values, const std::vector<std::string>& names) {
    std::vector<Port> result;
    for (size_t i = 0; i < values.size(); ++i) {
      result.push_back({names[i], values[i].dtype(), values[i].extents(), sizes(values[i])});
    }
    return result;
  }

  KernelArgument argument(const Task& task, const Value& value) {
    return {address(value),  value.name(),           value.dtype(),
            value.extents(), task.strides.at(value), sizes(value)};
  }

  KernelArgument packed_argument(const Value& packed) {
    return {address(packed), packed.name(), packed.dtype(), {packed.count()}, {1}, {std::nullopt}};
  }

  Step call(const Task& task) {
    const KernelSignature& kernel = kernels_.at(key_of(task));
    KernelStep step{kernel.number, {}, {}, origins_of(task)};
    for (const KernelInput& input : kernel.inputs) {
      const Value& value = task.inputs[input.source];
      step.inputs.push_back(input.packed ? packed_argument(input.argument_for(value))
                                         : argument(task, value));
    }
    for (const Value& output : task.outputs()) step.outputs.push_back(argument(task, output));
    ++calls_;
    return {std::move(step)};
  }

  std::vector<Step> steps(const std::vector<Instruction>& body) {
    const Overloaded translate{
        [&](const Task& task) { return call(task); },
        [&](const Copy& copy) {
          return Step{CopyStep{address(copy.from), address(copy.to),
                               copy.from.count() * size_of(copy.from.dtype()),
                               copy.slot ? std::optional(address(copy.slot)) : std::nullopt}};
        },
        [&](const Branch& branch) {
          return Step{
              IfStep{address(branch.condition), steps(branch.then_body), steps(branch.else_body)}};
        },
        [&](const Repeat& repeat) {
          return Step{LoopStep{address(repeat.counter), address(repeat.trip_count),
                               address(repeat.condition), repeat.max_iterations, steps(repeat.body),
                               repeat.origins}};
        }};
    std::vector<Step> result;
    result.reserve(body.size());
    for (const Instruction& next : body) result.push_back(std::visit(translate, next.action));
    return result;
  }

  const Program& program_;
  const KernelTable& kernels_;
  const ConstantPlacer& place_constant_;
  std::unordered_map<Value, BufferRef> ports_;
  std::vector<ArenaBuffer> buffers_;
  std::unordered_map<Value, size_t> buffer_numbers_;
  int64_t calls_ = 0;
};

}  // namespace

Plan build_plan(const Program& program, const KernelTable& kernels, const ConstantPlacer& place) {
  return PlanBuilder(program, kernels, place).build();
}

}  // namespace ingot
