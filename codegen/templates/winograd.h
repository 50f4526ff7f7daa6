#pragma once

#include "codegen/templates/template.h"
#include "graph/analysis/patterns.h"

namespace ingot {

/// Where `contraction` is a 3x3 convolution of stride 1 or 2 with constant float32 weights, asks
/// whether to use Winograd's algorithm. If so, writes the kernel and returns true.
bool emit_winograd(TemplateContext& context, const Contraction& contraction);

}  // namespace ingot
