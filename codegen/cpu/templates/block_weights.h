#pragma once

#include <functional>
#include <optional>

#include "codegen/cpu/templates/panels.h"

namespace ingot::cpu {

/// Weights that stay codes in blocks (codegen/cpu/block_codes.h), packed a vector of columns at a
/// time. Each lane holds 32 bits of codes along the depth, so a vector is read as one stream.
class BlockWeights {
 public:
  /// Packs them, if the task has such weights.
  static std::optional<BlockWeights> pack(const TemplateContext& context,
                                          const Contraction& contraction);

  /// The place along the depth, in terms of the contraction's axes.
  const Expr& position() const { return position_; }
  int64_t depth() const { return blocks_ * block_size_; }

  /// Emits a loop that writes vector number `vector` of the columns as floats.
  void unpack(const Expr& vector,
              const std::function<void(const Expr& k, const Expr& weights)>& store) const;
  /// Emits the whole product for a few rows, which multiplies the codes as it reads them.
  void emit_few_rows(const TemplateContext& context, const Contraction& contraction) const;

 private:
  BlockWeights(const TemplateContext& context, const Contraction& contraction,
               const Compute& stage);

  int64_t per_word() const { return 32 / bits_; }
  /// Of the packed `parameter`, for one block.
  Expr vector_of(const Expr& parameter, const Expr& vector, const Expr& block) const;
  /// Emits a loop over one block. `take` gets each of its vectors of codes, less their zero points.
  void for_each_step(
      const Expr& vector, const Expr& block,
      const std::function<void(const Expr& k, int member, const Expr& steps)>& take) const;
  Expr emit_sum(const Expr& vector, const Value& row) const;

  KernelBuilder& builder_;
  ColumnPanels columns_;
  Expr position_;
  int bits_ = 8;
  int64_t block_size_ = 0;
  int64_t blocks_ = 0;
  /// [vector][word][lane]
  Value words_;
  /// Scalars that load [vector][block][lane] at `place_`: the scale, and what a code of 0 stands
  /// for.
  Expr place_;
  Expr scale_;
  Expr offset_;
};

}  // namespace ingot::cpu
