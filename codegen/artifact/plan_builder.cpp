#include "codegen/artifact/plan_builder.h"

#include <algorithm>
#include <map>
#include "graph/tasks/states.h"
#include "support/overloaded.h"

namespace ingot {
namespace {

class PlanBuilder {
 public:
  PlanBuilder(const Program& program, const KernelTable& kernels, const ConstantPlacer& place)
      : program_(program),
        kernels_(kernels),
        place_constant_(place),
        dimensions_(ranged_dimensions(program.inputs)) {
    for (int i = 0; i < std::ssize(program.inputs); ++i) {
      ports_[program.inputs[i]] = {BufferRef::Space::Input, i, 0};
    }
    for (int i = 0; i < std::ssize(program.outputs); ++i) {
      ports_[program.outputs[i]] = {BufferRef::Space::Output, i, 0};
    }
  }

  Plan build() {
    Plan plan{.arena_bytes = program_.arena_bytes};
    for (const auto& [symbol, size, step] : dimensions_) {
      plan.dimensions.push_back({symbol.source().name(), size.range().low, size.range().high, step,
                                 typical(size), address(symbol.source())});
    }
    if (program_.seed) plan.seed = address(program_.seed);
    plan.steps = steps(program_.body);
    plan.inputs = ports(program_.inputs, program_.input_names);
    plan.outputs = ports(program_.outputs, program_.output_names);
    plan.state_count = count_states(program_.metadata);
    for (auto back = static_cast<ptrdiff_t>(plan.state_count); back > 0; --back) {
      const Value& root = program_.placements.at(program_.inputs.end()[-back]).root;
      plan.outputs.end()[-back].extends_input = root == program_.outputs.end()[-back];
    }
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
    buffer.offset += place.fixed_offset() * size_of(value.dtype());
    return buffer;
  }

  Formula formula(const Expr& size) {
    using Kind = Formula::Kind;
    for (int64_t d = 0; d < std::ssize(dimensions_); ++d) {
      Formula dimension{Kind::Dimension, d};
      if (size == dimensions_[d].size) return dimension;
      if (size == dimensions_[d].symbol) {
        return {.kind = Kind::Div, .operands = {dimension, {Kind::Number, dimensions_[d].step}}};
      }
    }
    if (const auto known = size.as_integer()) return {Kind::Number, *known};
    if (size.op() == Op::Size) return {.kind = Kind::Stored, .address = address(size.source())};
    static const std::map<Op, Kind> kinds = {{Op::Add, Kind::Add},      {Op::Mul, Kind::Mul},
                                             {Op::FloorDiv, Kind::Div}, {Op::FloorMod, Kind::Mod},
                                             {Op::Min, Kind::Min},      {Op::Max, Kind::Max}};
    return {.kind = kinds.at(size.op()), .operands = formulas(size.operands())};
  }

  std::vector<Formula> formulas(const Indices& sizes) {
    std::vector<Formula> result;
    for (const Expr& size : sizes) result.push_back(formula(size));
    return result;
  }

  std::vector<Port> ports(const std::vector<Value>& values, const std::vector<std::string>& names) {
    std::vector<Port> result;
    for (size_t i = 0; i < values.size(); ++i) {
      result.push_back({names[i], values[i].dtype(), values[i].extents()});
      if (!values[i].is_static())
        result.back().true_extents = formulas(sizes_of(values[i].shape()));
    }
    return result;
  }

  KernelArgument argument(const Task& task, const Value& value) {
    KernelArgument result{address(value), value.name(), value.dtype(), value.extents()};
    const Indices& strides = task.strides.at(value);
    for (const Expr& stride : strides) result.strides.push_back(stride.range().high);
    if (!value.is_static() || std::ranges::any_of(strides, &Expr::has_symbols) ||
        task.offsets.contains(value)) {
      result.true_extents = formulas(sizes_of(value.shape()));
      result.true_strides = formulas(strides);
      result.offset = formula(task.offset_of(value));
    }
    return result;
  }

  KernelArgument packed_argument(const Value& packed) {
    return {address(packed), packed.name(), packed.dtype(), {packed.count()}, {1}};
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
    if (const Expr flop = flop_of(task); flop.has_symbols()) step.flop = formula(flop);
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
        [&](const Check& check) {
          return Step{
              RequireStep{address(check.require.condition), check.require.message, check.origins}};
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
  std::vector<RangedDimension> dimensions_;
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
