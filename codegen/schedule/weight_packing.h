#pragma once

#include <vector>

#include "codegen/cpu/templates/register_tile.h"
#include "graph/analysis/patterns.h"

namespace ingot {

/// The offset in the row-major tensor that `load` reads, at each point of `axes` in row-major
/// order, with its other variables at 0 and without its constant part.
std::vector<int64_t> element_offsets(const Expr& load, const std::vector<Axis>& axes);

/// The constant part of that offset.
int64_t first_offset(const Expr& load);

/// `tensor` with elements of `type`.
Tensor converted(const Tensor& tensor, DType type);

/// A buffer that holds the contraction's weight as [batch][panel][depth][position in panel], in the
/// reduction's type. A constant is packed at compile time, and anything else by a phase emitted
/// here.
Value pack_weights(const TemplateContext& context, const Contraction& contraction,
                   const ColumnPanels& panels);

/// `term` with each constant that it loads per channel repacked to have the channels last.
Expr with_channels_last(KernelBuilder& builder, const Expr& term, const Window& window);

}  // namespace ingot
