#pragma once

#include <functional>
#include <vector>

#include "codegen/cpu/templates/panels.h"
#include "codegen/cpu/templates/row_blocks.h"
#include "codegen/cpu/templates/tile_loop.h"
#include "codegen/cpu/templates/tile_shape.h"

namespace ingot::cpu {

/// What Winograd's and Strassen's algorithms share. Each cuts the output into tiles, and for a
/// block of them transforms the data into planes, multiplies each plane by a combination of
/// the weights, sums those products into slots, and transforms the slots into results.
struct BilinearForm {
  /// Its operands are the planes and the transformed weights, and its sums the slots.
  MicroKernel micro_kernel;
  Dim tiles;
  /// Of one plane's product.
  int64_t depth = 0;
  int64_t columns = 0;

  int slots = 0;
  /// Planes are numbered slot by slot. Defined for `slots` too, where it gives their count.
  std::function<Expr(const Expr& slot)> first_plane;
  /// The combination that multiplies a slot's plane number `segment`.
  std::function<Expr(const Expr& slot, const Expr& segment)> combination_of;

  /// Combination c at (k, column) is scales[c] times the sum over t of factors[c][t] *
  /// weight(t, k, column). Factors are 0 or powers of two, so that the sum is exact in float64 in
  /// any order, and a model gives the same bits wherever its weights are packed.
  std::vector<std::vector<double>> factors;
  std::vector<double> scales;
  std::function<Expr(const Expr& term, const Expr& k, const Expr& column)> weight;

  int64_t planes() const { return first_plane(slots).constant().as_integer(); }
  int64_t combinations() const { return std::ssize(factors); }
};

/// Whether the weights are constant, and neither they nor the sums are integers.
bool has_transformable_weights(const Contraction& contraction);

/// Estimates, in vector multiply-adds, a product that uses each of `weight_vectors` for `rows`
/// rows. Weights that come from memory hide behind the arithmetic only if there is enough of that.
double product_cost(int vector_bytes, double weight_vectors, int64_t rows);

/// Schedules and emits all of such a kernel but its two transforms.
class SlotProducts {
 public:
  using StorePlane = std::function<void(const Expr& plane, const Expr& depth, const Expr& value)>;
  using LoadSlot = std::function<Expr(const Expr& slot)>;

  /// What differs between the algorithms.
  class Transforms {
   public:
    virtual ~Transforms() = default;
    /// Emits the stores of one tile's planes, over their whole depth.
    virtual void transform_input(const Expr& tile, const StorePlane& store) = 0;
    /// Emits one tile's results from a vector of each slot, whose first column is given.
    virtual void transform_output(const Expr& tile, const Expr& column, const LoadSlot& load) = 0;
    /// Add the memory that those two touch, for `tile` at each point of `tiles`.
    virtual void announce_input(const Axis& tiles, const Expr& tile, Lookahead& ahead) = 0;
    virtual void announce_output(const Axis& tiles, const Expr& tile, const Axis& columns,
                                 const Expr& column, Lookahead& ahead) = 0;
  };

  /// Asks the choices.
  SlotProducts(TemplateContext& context, BilinearForm form);

  /// The buffer of the combinations. `weights` is the task's input that they come from.
  Value pack(const Value& weights) const;
  /// What another form with the same combinations must keep to, to read that buffer.
  Packing packing() const;
  void emit(const Value& packed, Transforms& transforms);

 private:
  /// Tiles that are multiplied together.
  struct Block {
    Expr first_tile;
    Expr count;
    /// Where that tile is in the planes.
    Expr first_row;
    /// The input of the block after it.
    Lookahead upcoming;
  };

  /// Which product a register tile is part of. `panel` counts within the chunk.
  struct TilePlace {
    Expr chunk;
    Expr slot;
    Expr panel;
    /// Its number within the block, its first row there, and its height.
    Expr row_tile;
    Expr row;
    int64_t rows;
  };

  void choose_blocks();
  void choose_chunks();
  void emit_blocks(const std::function<void(const Expr& tile, const Expr& row)>& transform,
                   Transforms& transforms);
  void emit_chunk(const Block& tiles, const Expr& chunk, Transforms& transforms);
  void emit_product(const Block& tiles, const TilePlace& place, const Lookahead& results);
  Value transformed_weights() const;
  /// The position in `weights_` of one combination for one panel.
  Expr first_weight(const Expr& chunk, const Expr& combination, const Expr& panel) const;

  int64_t block() const { return blocks_.rows(); }
  int64_t chunk_width() const { return chunk_panels_ * panels_.width(); }
  int64_t steps() const { return form_.depth / micro_kernel_.depth_group; }
  int64_t plane_bytes() const { return size_of(micro_kernel_.data_type) * form_.depth; }
  int64_t plane_size() const;
  int64_t slot_size() const;

  TemplateContext& context_;
  KernelBuilder& builder_;
  BilinearForm form_;

  MicroKernel micro_kernel_;
  RowBlocks blocks_;
  TileShape tile_;
  ColumnPanels panels_;
  /// The panels that are multiplied before their results are transformed back. Divides them all.
  int64_t chunk_panels_ = 1;
  /// Whether all data is transformed first, so that threads can split the columns.
  bool shares_planes_ = false;
  int64_t unroll_ = 1;
  bool prefetches_weights_ = false;
  bool prefetches_data_ = false;

  /// [chunk][combination][panel of the chunk][step][position in panel][depth group]
  Value weights_;
  /// [plane][tile][depth]
  Value planes_;
  /// [slot][tile][column of the chunk]
  Value slots_;
};

}  // namespace ingot::cpu
