#include "codegen/cpu/templates/matrix_loop.h"

#include "codegen/schedule/nest.h"
#include "graph/analysis/iteration_space.h"

namespace ingot::cpu {
namespace {

using Kind = MatrixStep::Kind;

constexpr int kRegisters = 8;

// The sums come first, then the registers that fragments of data take turns in, then the weights.
struct Registers {
  int fragments;
  int vectors;

  int sums(int fragment, int vector) const { return fragment * vectors + vector; }
  int data(int fragment) const { return kMatrixSums + fragment % (weights(0) - kMatrixSums); }
  int weights(int vector) const { return kRegisters - vectors + vector; }
};

std::vector<MatrixRegister> shapes_of(const Registers& registers, const MicroKernel& micro_kernel,
                                      int rows, int groups) {
  const int group = micro_kernel.depth_group;
  std::vector<MatrixRegister> shapes(kMatrixSums,
                                     {micro_kernel.sum_type, rows, micro_kernel.lanes});
  shapes.resize(registers.weights(0), {micro_kernel.data_type, rows, groups * group});
  shapes.resize(kRegisters, {micro_kernel.weight_type, groups, micro_kernel.lanes * group});
  return shapes;
}

// How many of `steps` adjacent steps of the micro-kernel one instruction takes.
int count_matrix_groups(int64_t steps) {
  int groups = kMatrixGroups;
  while (steps % groups != 0) --groups;
  return groups;
}

}  // namespace

void emit_matrix_loop(KernelBuilder& builder, const MicroKernel& micro_kernel,
                      const TileProduct& tile, const MatrixLayout& layout, const MatrixSums& sums,
                      const SideWork& side_work) {
  const Registers registers{static_cast<int>(tile.data.size()),
                            static_cast<int>(tile.weights.size())};
  const Axis& innermost = tile.depth.back();
  const int groups = count_matrix_groups(innermost.bound());
  builder.use_matrices(shapes_of(registers, micro_kernel, layout.rows, groups));
  const auto for_each_sum = [&](const std::function<void(int fragment, int vector)>& emit) {
    for (int f = 0; f < registers.fragments; ++f) {
      for (int v = 0; v < registers.vectors; ++v) emit(f, v);
    }
  };

  tile.prefetches.emit_before_loops(builder, tile.depth);
  for_each_sum([&](int f, int v) { builder.matrix_step({Kind::Clear, registers.sums(f, v)}); });
  const std::vector<Axis> outer(tile.depth.begin(), tile.depth.end() - 1);
  const int64_t iterations = innermost.bound() / groups;
  const int64_t passes = count_points(outer) * iterations;
  builder.loops(outer, [&](const Indices& point) {
    Substitution position = fix_axes(outer, point);
    position[innermost.variable] = 0;
    tile.prefetches.emit_before_innermost_loop(tile.depth, position);
    builder.loop("step", floor_div(innermost.extent, groups), [&](const Expr& iteration) {
      position[innermost.variable] = iteration * groups;
      const auto load = [&](int matrix, const Expr& first, int64_t pitch) {
        builder.matrix_step(
            {Kind::Load, matrix, first.source(), substitute(first.operand(0), position), pitch});
      };
      for_each_sum([&](int f, int v) {
        if (v == 0) load(registers.data(f), tile.data[f], layout.data_pitch);
        if (f == 0) load(registers.weights(v), tile.weights[v], layout.weight_pitch);
        builder.matrix_step({.kind = Kind::MultiplyAdd,
                             .matrix = registers.sums(f, v),
                             .left = registers.data(f),
                             .right = registers.weights(v)});
      });
      tile.prefetches.emit_in_iteration(builder, position, groups);
      if (side_work) {
        side_work(substitute(position_in(outer), position) * iterations + iteration, passes);
      }
    });
  });

  const int64_t width = int64_t{registers.vectors} * micro_kernel.lanes;
  for_each_sum([&](int f, int v) {
    builder.matrix_step(
        {Kind::Store, registers.sums(f, v), sums.buffer, sums.first_of(f, 0, v), width});
  });
}

}  // namespace ingot::cpu
