#include "codegen/cpu/matrix_emulation.h"

#include <utility>
#include "ingot/kernel_abi.h"
#include "support/arithmetic.h"

namespace ingot::cpu {
namespace {

class Emulator {
 public:
  Emulator(Kernel& kernel, std::vector<MatrixRegister> shapes) : shapes_(std::move(shapes)) {
    for (const MatrixRegister& shape : shapes_) {
      const int64_t count = int64_t{shape.rows} * shape.row_elements;
      memory_.emplace_back("matrix", shape.type, Shape{count});
      kernel.scratch.push_back({memory_.back(), false, kernel.thread_scratch_bytes});
      kernel.thread_scratch_bytes += round_up(count * size_of(shape.type), INGOT_BUFFER_ALIGNMENT);
    }
  }

  void replace_steps(Statements& body) const {
    for (Statement& statement : body) {
      if (const auto* step = std::get_if<MatrixStep>(&statement.action)) {
        statement = loop_for(*step);
      } else if (auto* loop = std::get_if<For>(&statement.action)) {
        replace_steps(loop->body);
      } else if (auto* branch = std::get_if<When>(&statement.action)) {
        replace_steps(branch->then_body);
        replace_steps(branch->else_body);
      }
    }
  }

 private:
  Expr row_of(int matrix, const Expr& row) const {
    const int width = shapes_[matrix].row_elements;
    return load_lanes(memory_[matrix], row * width, width);
  }

  Statement loop_for(const MatrixStep& step) const {
    const MatrixRegister& shape = shapes_[step.matrix];
    const Expr row = index_variable("row", shape.rows);
    const auto set_row = [&](const Expr& value) {
      return Statement{Store{memory_[step.matrix], row * shape.row_elements, value}};
    };
    Statement body = set_row(literal(shape.type, 0, shape.row_elements));
    if (step.kind == MatrixStep::Kind::Load) {
      body = set_row(load_lanes(step.buffer, step.index + row * step.pitch, shape.row_elements));
    } else if (step.kind == MatrixStep::Kind::Store) {
      body = {Store{step.buffer, step.index + row * step.pitch, row_of(step.matrix, row)}};
    } else if (step.kind == MatrixStep::Kind::MultiplyAdd) {
      const int groups = shapes_[step.right].rows;
      const int group = shapes_[step.left].row_elements / groups;
      const Expr g = index_variable("group", groups);
      const Expr left = load_lanes(memory_[step.left], (row * groups + g) * group, group);
      body = {For{
          g, groups, {set_row(dot_add(left, row_of(step.right, g), row_of(step.matrix, row)))}}};
    }
    return {For{row, shape.rows, {body}}};
  }

  std::vector<MatrixRegister> shapes_;
  std::vector<Value> memory_;
};

}  // namespace

Kernel without_matrix_unit(Kernel kernel) {
  for (Phase& phase : kernel.phases) {
    Emulator(kernel, std::exchange(phase.matrices, {})).replace_steps(phase.body);
  }
  return kernel;
}

}  // namespace ingot::cpu
