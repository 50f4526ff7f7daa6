#pragma once

#include <functional>

#include "codegen/cpu/templates/tile_loop.h"

namespace ingot::cpu {

/// The rows of a register of the matrix unit, and the groups of depth that one of them holds.
inline constexpr int kMatrixRows = 16;
inline constexpr int kMatrixGroups = 16;
/// How many of its registers hold sums.
inline constexpr int kMatrixSums = 4;

/// How the operands of a product on the matrix unit lie.
struct MatrixLayout {
  /// The rows of one *fragment* of data, and the elements from each to the next.
  int rows = kMatrixRows;
  int64_t data_pitch = 0;
  /// The weights' elements from one step of the micro-kernel to the next.
  int64_t weight_pitch = 0;
};

/// The sums of one tile, in scratch memory.
struct MatrixSums {
  Value buffer;
  Expr origin;
  int rows;
  int vectors;
  int lanes;

  Expr first_of(const Expr& fragment, const Expr& row, int vector) const {
    return origin + ((fragment * rows + row) * vectors + vector) * lanes;
  }
  Expr load(const Expr& fragment, const Expr& row, int vector) const {
    return load_lanes(buffer, first_of(fragment, row, vector), lanes);
  }
};

/// Vector work that has nothing to do with a product, to fill the time that the unit takes. It is
/// asked for its part number `part` of `parts`.
using SideWork = std::function<void(const Expr& part, int64_t parts)>;

/// As emit_tile_loop(), on the matrix unit. `tile.data` has the first row of each fragment. Along
/// the innermost axis of the depth, the data must be contiguous.
void emit_matrix_loop(KernelBuilder& builder, const MicroKernel& micro_kernel,
                      const TileProduct& tile, const MatrixLayout& layout, const MatrixSums& sums,
                      const SideWork& side_work = {});

}  // namespace ingot::cpu
