#pragma once

#include "codegen/schedule/template.h"

namespace ingot::cpu {

/// How a register tile takes one step of the depth. The tile loop, the packing and the choice of
/// tile all follow from this, so a new type of product is a new MicroKernel and nothing else.
struct MicroKernel {
  /// The operands as they lie in memory, and the accumulators.
  DType data_type = DType::Float32;
  DType weight_type = DType::Float32;
  DType sum_type = DType::Float32;
  /// Sums per register.
  int lanes = 1;
  /// How many elements of the depth a step takes. They are adjacent in both operands.
  int depth_group = 1;
  /// The registers that a step needs besides its sums and operands.
  int temporaries = 0;

  /// A row's operand, and a vector of columns' operand. `first` is the Load of its first element.
  Expr load_data(const Expr& first) const;
  Expr load_weights(const Expr& first) const;
  Expr step(const Expr& data, const Expr& weights, const Expr& sums) const;
};

/// The micro-kernel whose operands have the type of the sums.
MicroKernel plain_micro_kernel(const TemplateContext& context, DType type);

/// The best that the target has for `contraction`.
MicroKernel choose_micro_kernel(const TemplateContext& context, const Contraction& contraction);

}  // namespace ingot::cpu
