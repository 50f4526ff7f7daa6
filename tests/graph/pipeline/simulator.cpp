#include "graph/pipeline/simulator.h"

#include <algorithm>

#include "graph/interpreter/interpreter.h"
#include "graph/interpreter/strided.h"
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
    const Placement& place = checked_place(value);
    copy_box(value.extents(), data, {0, row_major_strides(value.extents())},
             buffers_.at(place.root), {place.offset, place.strides});
  }

  Tensor read_true_sizes(const Value& value) const {
    Extents sizes;
    for (const Dim& dim : value.shape()) sizes.push_back(dim.size ? number(dim.size) : dim.bound);
    return read(value, sizes);
  }

  void run(const std::vector<Instruction>& body) {
    for (const Instruction& instruction : body) {
      std::visit([&](const auto& action) { execute(action); }, instruction.action);
    }
  }

 private:
  const Placement& checked_place(const Value& value) const {
    const Placement& place = program_.placements.at(value);
    int64_t last = place.offset;
    for (int d = 0; d < value.rank(); ++d) last += (value.extents()[d] - 1) * place.strides[d];
    INGOT_CHECK(value.count() == 0 || (place.offset >= 0 && last < place.root.count()));
    return place;
  }

  bool is_row_major(const Value& value) const {
    return value.is_constant() ||
           strided_positions(value.extents(), checked_place(value).strides) ==
               strided_positions(value.extents(), row_major_strides(value.extents()));
  }

  Tensor read(const Value& value, const Extents& sizes) const {
    if (value.is_constant()) return value.constant();
    const Placement& place = checked_place(value);
    Tensor data(value.dtype(), sizes);
    copy_box(sizes, buffers_.at(place.root), {place.offset, place.strides}, data,
             {0, row_major_strides(sizes)});
    return data;
  }

  int64_t number(const Value& scalar) const { return read(scalar, {}).get(0).as_integer(); }

  void execute(const Task& task) {
    for (const auto& [value, strides] : task.strides) {
      INGOT_CHECK(value.is_constant() || strides == program_.placements.at(value).strides);
    }
    // A kernel may write any output before it has read its inputs.
    for (const Value& output : task.outputs()) {
      write(output, poisoned(output.dtype(), output.extents()));
    }
    Graph graph{{{}, task.stages, {}}, {}, {}, {}};
    std::vector<Tensor> inputs;
    for (const Value& input : task.inputs) {
      if (input.is_constant()) continue;
      graph.body.parameters.push_back(input);
      inputs.push_back(read(input, input.extents()));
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
    const Placement& place = checked_place(copy.to);
    const auto fill = [&](const Tensor& data) {
      copy_box({count}, data, {0, {1}}, buffers_.at(place.root), {place.offset + start, {1}});
    };
    fill(poisoned(copy.to.dtype(), {count}));
    fill(read(copy.from, copy.from.extents()));
  }

  void execute(const Branch& branch) {
    run(number(branch.condition) != 0 ? branch.then_body : branch.else_body);
  }

  void execute(const Repeat& repeat) {
    const auto set_counter = [&](int64_t value) {
      write(repeat.counter, Tensor::of_integers(DType::Int64, {}, {value}));
    };
    set_counter(0);
    while (number(repeat.counter) < number(repeat.trip_count) && number(repeat.condition) != 0) {
      INGOT_CHECK(number(repeat.counter) < repeat.max_iterations);
      run(repeat.body);
      set_counter(number(repeat.counter) + 1);
    }
  }

  const Program& program_;
  Tensor arena_;
  std::unordered_map<Value, Tensor> buffers_;
};

}  // namespace

std::vector<Tensor> simulate(const Program& program, const std::vector<Tensor>& inputs) {
  Simulator simulator(program);
  for (size_t i = 0; i < inputs.size(); ++i) simulator.write(program.inputs[i], inputs[i]);
  simulator.run(program.body);
  std::vector<Tensor> outputs;
  for (const Value& output : program.outputs) outputs.push_back(simulator.read_true_sizes(output));
  return outputs;
}

}  // namespace ingot
