#pragma once

#include <functional>
#include <vector>

#include "codegen/cpu/templates/lookahead.h"
#include "graph/analysis/patterns.h"

namespace ingot::cpu {

/// A part of an axis: `extent` values of `variable`, from `start`.
struct AxisRange {
  Expr variable;
  Expr start;
  Dim extent = 1;
};

/// The address of the largest tensor that `data`, a Load with its prologue fused, reads.
Expr source_address(KernelBuilder& builder, const Expr& data);

/// The variable that runs innermost in a copy, and how many of its values a kernel reads at once.
struct Grouping {
  Expr variable;
  int size = 1;
};

/// Emits a copy into private scratch of all that `data`, a Load, reads over `ranges`: with its
/// prologue and padding applied, as `type`, and each element of overlapping windows once. The copy
/// keeps the source's order, but for a `grouping`. A last group that is not full can be read whole:
/// floats then give zeros, and integers any value.
/// Returns the load from the copy, in which each variable counts from its range's start.
Expr stage_block(const TemplateContext& context, const Expr& data, DType type,
                 const std::vector<WindowAxis>& window_axes, const std::vector<AxisRange>& ranges,
                 const Grouping& grouping = {});

/// A uint32 with the bits of four bytes or two half floats, `element` of 0 lowest. A loop that
/// stores these may run its lanes along any axis.
Expr packed_word(int count, const std::function<Expr(int)>& element);

/// The same load without a copy, for data that a kernel can read where it lies.
Expr block_in_place(KernelBuilder& builder, const Expr& data, const std::vector<AxisRange>& ranges);

/// Adds to `ahead` what stage_block() would read.
void announce_block(const TemplateContext& context, const Expr& data,
                    const std::vector<WindowAxis>& window_axes,
                    const std::vector<AxisRange>& ranges, Lookahead& ahead);

}  // namespace ingot::cpu
