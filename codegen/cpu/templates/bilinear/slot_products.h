#pragma once

#include <functional>
#include <vector>

#include "codegen/cpu/templates/lookahead.h"
#include "codegen/cpu/templates/register_tile.h"
#include "codegen/cpu/templates/row_blocks.h"

namespace ingot {

/// What Winograd's and Strassen's algorithms share. Each cuts the output into tiles, and for a
/// block of them transforms the data into planes, multiplies each plane by its own combination of
/// the weights, sums those products into slots, and transforms the slots into results.
struct BilinearForm {
  int64_t tiles = 0;
  /// Of one plane's product.
  int64_t depth = 0;
  int64_t columns = 0;

  int slots = 0;
  /// Planes are numbered slot by slot. Defined for `slots` too, where it gives their count.
  std::function<Expr(const Expr& slot)> first_plane;

  /// The weights of plane p at (k, column) are the sum over t of
  /// factors[p][t] * weights[term_offsets[t] + depth_offsets[k] + column_offsets[column]].
  std::vector<std::vector<double>> factors;
  std::vector<int64_t> term_offsets;
  std::vector<int64_t> depth_offsets;
  std::vector<int64_t> column_offsets;

  int64_t planes() const { return std::ssize(factors); }
};

/// Estimates, in vector multiply-adds, a product that uses each of `weight_vectors` for `rows`
/// rows. Weights that come from memory hide behind the arithmetic only if there is enough of that.
double product_cost(double weight_vectors, int64_t rows);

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

  /// `prepare` gives the float32 tensor that the form's offsets are in.
  void emit(const Value& weights, const WeightTransform& prepare, Transforms& transforms);

 private:
  /// Tiles that are multiplied together.
  struct Block {
    Expr first_tile;
    /// Where that tile is in the planes.
    Expr first_row;
    /// The input of the block after it.
    Lookahead upcoming;
  };

  void choose_blocks();
  void choose_chunks();
  void emit_chunk(const Block& tiles, const Expr& chunk, Transforms& transforms);
  void emit_product(const Block& tiles, const Expr& slot, const Expr& first_segment,
                    const Expr& panel, const Expr& tile, const Lookahead& results);

  int64_t block() const { return blocks_.rows(); }
  int64_t chunk_width() const { return chunk_panels_ * panels_.width(); }
  int64_t plane_size() const;
  int64_t slot_size() const;

  TemplateContext& context_;
  KernelBuilder& builder_;
  BilinearForm form_;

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

  /// In the order of use: [chunk][slot][panel][plane of the slot][depth][position in panel].
  Value weights_;
  /// [plane][tile][depth]
  Value planes_;
  /// [slot][tile][column of the chunk]
  Value slots_;
};

}  // namespace ingot
