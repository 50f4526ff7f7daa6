#pragma once

#include <functional>
#include <vector>

#include "codegen/schedule/template.h"

namespace ingot {

/// The accumulators of a matrix product's innermost loop: `rows` by `vectors` registers.
struct TileShape {
  int rows = 1;
  int vectors = 1;

  /// Cycles per step of the depth, on a core with two multiply-add units and two load ports.
  double cycles() const;
  /// Asks how many steps of the depth make an iteration.
  int64_t choose_unroll(Chooser& chooser) const;
};

/// The product that tiles have to cover.
struct TiledProduct {
  int64_t most_rows = 1;
  int64_t column_vectors = 1;
  int64_t most_vectors = column_vectors;
  /// How many panels it takes to give each thread work, where the rows alone do not.
  int64_t fewest_panels = 1;
  /// Whether the rows lie together in scratch memory.
  bool rows_are_near = false;
  /// How many rows a kernel would compute with tiles of each height.
  std::function<int64_t(int rows)> computed_rows;
};

/// Asks for a tile that fits the target's registers. The default takes the fewest cycles.
TileShape choose_tile(const TemplateContext& context, const TiledProduct& work);

/// The columns of a contraction, cut into panels of a tile's width. A last vector that would hang
/// over moves back instead, and columns too few for one vector are padded.
struct ColumnPanels {
  ColumnPanels(int64_t columns, int register_lanes, int vectors);

  int64_t count() const;
  /// Elements per step of the depth.
  int64_t width() const { return int64_t{vectors} * lanes; }
  /// The column in the first lane of vector number `vector`, counted across panels.
  Expr first_column(const Expr& vector) const;
  /// Whether a vector that moves back may reach into the panel before.
  bool overlap() const { return columns % used_lanes != 0; }
  /// The column at each position of each panel, in order.
  std::vector<int64_t> columns_by_position() const;

  int64_t columns;
  int vectors;
  int lanes;
  /// Of those, how many hold a column of their own.
  int used_lanes;
};

class RegisterTile {
 public:
  using Operand = std::function<Expr(int)>;

  /// Emits zeroed accumulators.
  RegisterTile(KernelBuilder& builder, TileShape shape, DType type, int lanes);

  /// Emits one step of the depth: the outer product of a scalar per row and a vector per column.
  void multiply_add(const Operand& row_scalar, const Operand& column_vector) const;

  const Expr& at(int row, int vector) const { return sums_[row * shape_.vectors + vector]; }

 private:
  KernelBuilder& builder_;
  TileShape shape_;
  int lanes_;
  std::vector<Expr> sums_;
};

/// Emits a loop over `extent` steps, `unroll` to an iteration. `per_iteration` gets the first step
/// of each whole iteration.
void unrolled_loop(KernelBuilder& builder, int64_t extent, int64_t unroll,
                   const KernelBuilder::EmitAt& step,
                   const KernelBuilder::EmitAt& per_iteration = {});

}  // namespace ingot
