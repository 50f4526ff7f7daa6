#pragma once

#include <functional>
#include <vector>

#include "codegen/cuda/templates/threads.h"

namespace ingot::cuda {

/// The part of a matrix product that one block computes, and how its threads share it.
struct ProductTile {
  /// Of the sums. With tensor cores it is float32, and the operands are rounded to float16.
  DType type = DType::Float32;
  bool tensor_cores = false;
  int64_t rows = 0;
  int64_t columns = 0;
  /// How much of the reduction is in shared memory at a time.
  int64_t depth = 0;
  /// What one thread keeps in registers or, with tensor cores, one warp.
  int64_t part_rows = 0;
  int64_t part_columns = 0;
  /// Whether two copies in shared memory take turns, which saves a barrier per step.
  bool double_buffer = false;
  /// With tensor cores: whether the right operand's columns are in the order of column_at(), so
  /// that a thread's sums are neighbours and can be stored as wide vectors.
  bool interleaved = false;
  /// If not 0, the operands go straight to shared memory, which holds this many steps of them.
  int64_t stages = 0;

  DType operand_type() const { return tensor_cores ? DType::Float16 : type; }
  int64_t copies() const { return stages > 0 ? stages : double_buffer ? 2 : 1; }
  int64_t threads() const;
  /// At most.
  int64_t shared_bytes() const;
  Expr column_at(const Expr& position) const;
};

/// A matrix whose two dimensions are each some axes, flattened.
struct Operand {
  /// Loads buffers. Prologues, such as a convolution's padding, are part of it.
  Expr element;
  /// The rows of a left operand, or the columns of a right one.
  std::vector<Axis> across;
  std::vector<Axis> depth;
};

/// Where a block's tile starts, and how many steps of the tile's depth it takes from there.
struct TilePosition {
  Expr row;
  Expr column;
  Expr depth;
  int64_t steps = 0;
};

/// Takes a vector of sums at neighbouring columns. All of them are within the operands' extents.
using SumsHandler = std::function<void(const Expr& row, const Expr& column, const Expr& sums)>;

/// Emits a block's product, which all of its threads must reach. `columns` is the true count: a
/// packed operand may have more.
void emit_block_product(KernelBuilder& builder, const ProductTile& tile, const Expr& thread,
                        const Operand& left, const Operand& right, const TilePosition& position,
                        int64_t columns, const SumsHandler& finish);

/// Whether `operand` lies in memory as the vectors of float16 that can be copied without registers.
bool can_copy_directly(const Operand& operand);

/// Whether a reduction of `type` over the product of two loads goes to the tensor cores.
bool uses_tensor_cores(const Target& target, DType type, DType left, DType right);

/// Gives each of `axes` its index at the row-major `position`.
Substitution position_in(const std::vector<Axis>& axes, const Expr& position);

}  // namespace ingot::cuda
