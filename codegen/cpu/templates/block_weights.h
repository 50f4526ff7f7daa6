#pragma once

#include <functional>
#include <optional>

#include "codegen/cpu/templates/panels.h"

namespace ingot::cpu {

/// Weights that stay codes in blocks (codegen/cpu/block_codes.h), packed a vector of columns at a
/// time. Each lane holds a word of codes along the depth, so a vector is read as one stream.
class BlockWeights {
 public:
  BlockWeights(const TemplateContext& context, const Contraction& contraction);

  /// The place along the depth, in terms of the contraction's axes.
  const Expr& position() const { return position_; }
  int64_t depth() const { return blocks_ * block_size_; }
  int64_t blocks() const { return blocks_; }
  int64_t block_size() const { return block_size_; }
  int bits() const { return bits_; }
  int64_t per_word() const { return 32 / bits_; }
  const ColumnPanels& columns() const { return columns_; }

  /// Comes before all that follows. `unit` is what codes are loaded as: uint32 or uint8.
  void pack(DType unit);
  /// Emits the load of one word for each lane of vector number `vector`.
  Expr load_codes(const Expr& vector, const Expr& block, const Expr& word) const;
  Expr scales(const Expr& vector, const Expr& block) const;
  /// What a code of 0 stands for, before the scale.
  Expr offsets(const Expr& vector, const Expr& block) const;
  /// That number, if it is the same everywhere.
  std::optional<int64_t> common_offset() const;

  /// Emits a loop that writes vector number `vector` of the columns as floats.
  void unpack(const Expr& vector,
              const std::function<void(const Expr& k, const Expr& weights)>& store) const;
  /// Emits the whole product for a few rows, which multiplies the codes as it reads them.
  void emit_few_rows(const TemplateContext& context, const Contraction& contraction) const;

 private:
  /// Of the packed `parameter`, for one block.
  Expr vector_of(const Expr& parameter, const Expr& vector, const Expr& block) const;
  /// Emits a loop over one block. `take` gets each of its vectors of codes, less their zero points.
  void for_each_step(
      const Expr& vector, const Expr& block,
      const std::function<void(const Expr& k, int member, const Expr& steps)>& take) const;
  Expr emit_sum(const Expr& vector, const Value& row) const;

  KernelBuilder& builder_;
  const Compute& stage_;
  ColumnPanels columns_;
  /// Which of the stage's two axes is the depth.
  int side_;
  Expr position_;
  int bits_;
  int64_t blocks_;
  int64_t block_size_;
  /// [vector][word][lane]
  Value words_;
  /// Scalars that load [vector][block][lane] at `place_`.
  Expr place_;
  Expr scale_;
  Expr offset_;
};

/// Emits the whole product in integers, and returns true, if the data is bytes with a scale for
/// each of the weights' blocks and the target has an instruction for those.
bool emit_block_bytes(const TemplateContext& context, const Contraction& contraction,
                      BlockWeights& weights);

/// Shares `count` panels of columns evenly among work items.
class PanelGroups {
 public:
  PanelGroups(int64_t count, int64_t most_per_item, int64_t threads);

  int64_t items() const { return items_; }
  void for_each_panel(KernelBuilder& builder, const Expr& item,
                      const KernelBuilder::EmitAt& body) const;

 private:
  int64_t count_;
  int64_t items_;
};

}  // namespace ingot::cpu
