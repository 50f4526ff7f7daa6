#pragma once

#include <vector>

#include "codegen/schedule/template.h"
#include "graph/analysis/patterns.h"

// A template packs a weight by saying what each element of the packed form is. That recipe is
// evaluated when the model is written or, for compact weights, compiled into a kernel.
namespace ingot {

/// The constant that holds `element` at each point of `axes`.
Value rearranged(const std::vector<Axis>& axes, const Expr& element);

/// `load`, of a constant, with elements of `type`. The conversion is a recipe of its own, which
/// leaves the packing a plain copy.
Expr converted(const Expr& load, DType type);

/// `depth` in the order in which a kernel that shares its weights has packed it, or else as it is.
/// `defined` has the same axes in the contraction's own order.
std::vector<Axis> packed_depth_order(const TemplateContext& context, std::vector<Axis> depth,
                                     const std::vector<Axis>& defined);

/// `term` with each constant that it loads per channel repacked to have the channels last.
Expr with_channels_last(KernelBuilder& builder, const Expr& term, const Window& window);

}  // namespace ingot
