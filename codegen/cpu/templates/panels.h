#pragma once

#include <vector>

#include "codegen/cpu/templates/micro_kernel.h"
#include "graph/ir/sizes.h"

namespace ingot::cpu {

/// The columns of a contraction, cut into panels of some vectors. A last vector that would hang
/// over moves back instead, and columns too few for one vector are padded. Columns whose number is
/// known only at run time are padded to whole panels.
struct ColumnPanels {
  ColumnPanels(const Dim& dim, int register_lanes, int vectors);

  /// Typically, and in truth.
  int64_t count() const;
  Expr true_count() const { return ceil_div(size, width()); }
  /// Columns per panel.
  int64_t width() const { return int64_t{vectors} * lanes; }
  /// The column in the first lane of vector number `vector`, counted across panels.
  Expr first_column(const Expr& vector) const;
  /// The column in one lane of one vector of a panel.
  Expr column_at(const Expr& panel, const Expr& vector, const Expr& lane) const;
  /// Whether a vector that moves back may reach into the panel before.
  bool overlap() const { return !size.has_symbols() && columns % used_lanes != 0; }

  Expr size;
  int64_t columns;
  int vectors;
  int lanes;
  /// Of those, how many hold a column of their own.
  int used_lanes;
};

class BlockWeights;

/// A contraction's weight, packed as [batch][panel][step][vector][lane][depth group]. The
/// innermost axis of the depth is cut into groups, and zeros fill the last. A tile of any width can
/// read it, so kernels for different shapes share one copy.
class PackedWeights {
 public:
  PackedWeights() = default;
  /// A constant is packed ahead of the run, and anything else by a phase that is emitted here.
  /// `depth` has the contraction's depth in the order of the kernel's loops. `tiles` gives the
  /// width of the panels, unless another kernel has fixed it.
  PackedWeights(const TemplateContext& context, const MicroKernel& micro_kernel,
                const Contraction& contraction, const std::vector<Axis>& depth,
                const ColumnPanels& tiles);
  /// Holds one panel at a time, which prepare() unpacks.
  PackedWeights(KernelBuilder& builder, const BlockWeights& blocks, const ColumnPanels& panels);

  /// Comes before the loads from a panel.
  void prepare(KernelBuilder& builder, const Expr& panel) const;

  /// The step of the packed depth, in terms of the depth's axes.
  const Expr& step() const { return step_; }
  /// The first element of vector number `vector`, counted across panels, at `step`.
  Expr load(const Expr& batch_number, const Expr& vector, const Expr& step) const;
  const Expr& steps() const { return steps_; }
  /// Elements per step of one panel.
  int64_t step_size() const { return vectors_ * vector_size_; }
  Expr panel_size() const { return steps_ * step_size(); }

 private:
  Value buffer_;
  const BlockWeights* blocks_ = nullptr;
  Expr step_;
  Expr steps_;
  Expr panels_;
  int64_t vectors_ = 0;
  int64_t vector_size_ = 0;
  /// Whether a tile may reach past the last panel.
  bool needs_clamp_ = false;
};

}  // namespace ingot::cpu
