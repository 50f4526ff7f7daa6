#include "graph/pipeline/simulator.h"

#include <algorithm>

#include "graph/interpreter/interpreter.h"
#include "graph/interpreter/strided.h"
#include "graph/ir/sizes.h"
#include "support/error.h"

namespace ingot {
namespace {

/// NaN in every floating-point type.
Tensor poisoned(DType type, const Extents& extents) {
  Tensor tensor(type, extents);
  std::fill(tensor.bytes().begin(), tensor.bytes().end(), std::byte{0xFF});
  return tensor;
}

class Simulator {
 public:
  explicit Simulator(const Program& program)
      : program_(program), arena_(poisoned(DType::UInt8, {program.arena_bytes})) {
    for (const auto& [root, offset] : program.arena_offsets) {
      INGOT_CHECK(offset >= 0 && offset % 64 == 0);
      INGOT_CHECK(offset + root.count() * size_of(root.dtype()) <= program.arena_bytes);
      const std::shared_ptr<std::byte> start(arena_.data<std::byte>() + offset, [](std::byte*) {});
      buffers_[root] = Tensor(root.dtype(), root.extents(), start);
    }
    for (const std::vector<Value>& ports : {program.inputs, program.outputs}) {
      for (const Value& port : ports) {
        INGOT_CHECK(buffers_.emplace(port, poisoned(port.dtype(), port.extents())).second);
        INGOT_CHECK(is_row_major(port) && program.placements.at(port).root == port);
      }
    }
  }

  void write(const Value& value, const Tensor& data) const {
    copy_box(data.extents(), data, {0, row_major_strides(data.extents())},
             buffers_.at(program_.placements.at(value).root), checked_place(value, data.extents()));
  }

  Tensor read(const Value& value) const {
    if (value.is_constant()) return value.constant();
    const Extents sizes = numbers(sizes_of(value.shape()));
    Tensor data(value.dtype(), sizes);
    copy_box(sizes, buffers_.at(program_.placements.at(value).root), checked_place(value, sizes),
             data, {0, row_major_strides(sizes)});
    return data;
  }

  void take_inputs(const std::vector<Tensor>& inputs) const {
    for (const auto& [symbol, size, step] : ranged_dimensions(program_.inputs)) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        const Shape& shape = program_.inputs[i].shape();
        const auto dim = std::ranges::find(shape, size, &Dim::size);
        if (dim != shape.end())
          set(symbol.source(), inputs[i].extents()[dim - shape.begin()] / step);
      }
    }
    for (size_t i = 0; i < inputs.size(); ++i) write(program_.inputs[i], inputs[i]);
  }

  void run(const std::vector<Instruction>& body) {
    for (const Instruction& instruction : body) {
      std::visit([&](const auto& action) { execute(action); }, instruction.action);
    }
  }

 private:
  int64_t number(const Value& scalar) const { return read(scalar).get(0).as_integer(); }
  void set(const Value& scalar, int64_t value) const {
    write(scalar, Tensor::of_integers(DType::Int64, {}, {value}));
  }

  Extents numbers(const Indices& sizes) const {
    Extents result;
    for (const Expr& size : sizes) {
      const Expr fixed =
          with_symbols_at(size, [&](const Expr& symbol) { return number(symbol.source()); });
      result.push_back(fixed.constant().as_integer());
    }
    return result;
  }

  StridedAccess checked_place(const Value& value, const Extents& sizes) const {
    const Placement& place = program_.placements.at(value);
    const int64_t first = numbers({place.offset})[0];
    const Extents strides = numbers(place.strides);
    int64_t last = first;
    for (int d = 0; d < value.rank(); ++d) last += (sizes[d] - 1) * strides[d];
    INGOT_CHECK(product(sizes) == 0 || (first >= 0 && last < place.root.count()));
    return {first, strides};
  }

  bool is_row_major(const Value& value) const {
    if (value.is_constant()) return true;
    const Indices dense = dense_strides(sizes_of(value.shape()));
    const Indices& strides = program_.placements.at(value).strides;
    for (int d = 0; d < value.rank() && value.count() > 0; ++d) {
      if (value.extents()[d] > 1 && strides[d] != dense[d]) return false;
    }
    return true;
  }

  void execute(const Task& task) {
    for (const auto& [value, strides] : task.strides) {
      INGOT_CHECK(value.is_constant() || strides == program_.placements.at(value).strides);
    }
    // A kernel may write any output before it has read its inputs.
    for (const Value& output : task.outputs()) {
      // A suppression finds the size of its own output.
      const bool is_known = task.stages.back().as<NonMaxSuppression>() == nullptr;
      write(output, poisoned(output.dtype(),
                             is_known ? numbers(sizes_of(output.shape())) : output.extents()));
    }
    Graph graph{{{}, task.stages, {}}, {}, {}, {}};
    std::vector<Tensor> inputs;
    for (const Value& input : task.inputs) {
      if (input.is_constant()) continue;
      graph.body.parameters.push_back(input);
      inputs.push_back(read(input));
    }
    interpret(graph, inputs, [&](const Value& value, const Tensor& data) {
      if (std::count(task.outputs().begin(), task.outputs().end(), value) > 0) write(value, data);
    });
  }

  void execute(const Copy& copy) {
    INGOT_CHECK(is_row_major(copy.from) && is_row_major(copy.to));
    const int64_t count = copy.from.count();
    const int64_t start = copy.slot ? number(copy.slot) * count : 0;
    INGOT_CHECK(start >= 0 && start + count <= copy.to.count());
    const Placement& place = program_.placements.at(copy.to);
    const auto fill = [&](const Tensor& data) {
      copy_box({count}, data, {0, {1}}, buffers_.at(place.root),
               {place.fixed_offset() + start, {1}});
    };
    fill(poisoned(copy.to.dtype(), {count}));
    fill(read(copy.from));
  }

  void execute(const Branch& branch) {
    run(number(branch.condition) != 0 ? branch.then_body : branch.else_body);
  }

  void execute(const Check& check) { INGOT_CHECK(number(check.require.condition) != 0); }

  void execute(const Repeat& repeat) {
    set(repeat.counter, 0);
    while (number(repeat.counter) < number(repeat.trip_count) && number(repeat.condition) != 0) {
      INGOT_CHECK(number(repeat.counter) < repeat.max_iterations);
      run(repeat.body);
      set(repeat.counter, number(repeat.counter) + 1);
    }
  }

  const Program& program_;
  Tensor arena_;
  std::unordered_map<Value, Tensor> buffers_;
};

}  // namespace

std::vector<Tensor> simulate(const Program& program, const std::vector<Tensor>& inputs) {
  Simulator simulator(program);
  simulator.take_inputs(inputs);
  simulator.run(program.body);
  std::vector<Tensor> outputs;
  for (const Value& output : program.outputs) outputs.push_back(simulator.read(output));
  return outputs;
}

}  // namespace ingot
