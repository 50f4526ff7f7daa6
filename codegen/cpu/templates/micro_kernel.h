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
  /// What the weights are widened to as they are loaded.
  DType factor_type = weight_type;
  /// Sums per register.
  int lanes = 1;
  /// How many elements of the depth a step takes. They are adjacent in both operands.
  int depth_group = 1;
  /// How many rows a step takes: 1, or 2 for Arm's products of small matrices. Those give half a
  /// vector of columns for both rows.
  int row_group = 1;
  /// The registers that a step needs besides its sums and operands, as LLVM allocates them.
  int temporaries = 0;

  /// A row's operand, and a vector of columns' operand. `first` is the Load of its first element.
  Expr load_data(const Expr& first) const;
  Expr load_weights(const Expr& first, int part = 0) const;
  Expr step(const Expr& data, const Expr& weights, const Expr& sums) const;
};

/// The micro-kernel whose operands have the type of the sums.
MicroKernel plain_micro_kernel(const TemplateContext& context, DType type);

/// The micro-kernel that sums pairs of int16 products. It is exact, unlike x86's pairs of bytes.
MicroKernel int16_micro_kernel(const TemplateContext& context);

bool is_tap(const Contraction& contraction, const Axis& axis);
/// Whether `axis` is the tap of a window with gaps. Such an axis cannot be taken in groups.
bool is_dilated(const Contraction& contraction, const Axis& axis);

/// Whether both operands are integers of at most 16 bits, and the sums int32.
bool has_narrow_integers(const Contraction& contraction);

/// Whether the target has nothing better for `contraction` than int16_micro_kernel().
bool multiplies_int16(const Target& target, const Contraction& contraction);

/// The bytes that the target's instructions take as data. Their weights are always int8.
DType data_byte_type(const Target& target);

/// The micro-kernel that sums pairs of bfloat16 products.
MicroKernel bfloat16_micro_kernel(const TemplateContext& context);

/// Whether the operands of `contraction` are rounded to bfloat16.
bool multiplies_bfloat16(const Target& target, const Contraction& contraction);

/// Whether the target has a matrix unit that takes the operands of `micro_kernel` as they are
/// packed.
bool suits_matrix_unit(const Target& target, const MicroKernel& micro_kernel);

/// The best that the target has for `contraction`.
MicroKernel choose_micro_kernel(const TemplateContext& context, const Contraction& contraction);

}  // namespace ingot::cpu
