#pragma once

#include "codegen/schedule/template.h"
#include "graph/analysis/patterns.h"

namespace ingot::cpu {

// Algorithms that trade multiplications for additions, for constant weights. Where the
// limits and the task allow it, each asks whether to be used. If so, it writes the kernel and
// returns true.

/// On bytes, Winograd's algorithm is exact for sums of less than this magnitude.
constexpr int64_t kWinogradIntegerLimit = int64_t{1} << 25;

/// For 3x3 convolutions of stride 1 or 2, in float32 or on bytes.
bool suits_winograd(const Contraction& contraction);
bool emit_winograd(TemplateContext& context, const Contraction& contraction);

/// emit_winograd() passes these on: float32 ones of stride 1, whose taps lie apart.
bool is_dilated(const Contraction& contraction);
bool emit_as_mosaic(TemplateContext& context, const Contraction& contraction);

/// For matrix products and pointwise convolutions: one level, seven products for eight. It pairs
/// neighbours along the last row axis.
bool suits_strassen(const Contraction& contraction);
bool emit_strassen(TemplateContext& context, const Contraction& contraction);

}  // namespace ingot::cpu
