#pragma once

#include "codegen/schedule/template.h"
#include "graph/analysis/patterns.h"

namespace ingot {

// Algorithms that trade multiplications for additions, for float32 and constant weights. Each asks
// whether to be used where it applies. If so, it writes the kernel and returns true.

/// For 3x3 convolutions of stride 1 or 2.
bool emit_winograd(TemplateContext& context, const Contraction& contraction);

/// For matrix products and pointwise convolutions: one level, seven products for eight.
bool emit_strassen(TemplateContext& context, const Contraction& contraction);

}  // namespace ingot
