#pragma once

#include "codegen/schedule/epilogue.h"
#include "codegen/schedule/template.h"

namespace ingot::cpu {

/// The epilogue of `reduction`. Where it ends in bytes or in the bfloat16 of that precision, it
/// takes as long as the sums do, so it trades digits that the rounding drops for fewer
/// instructions. A byte may then be one step from its definition.
Epilogue make_epilogue(const TemplateContext& context, const TiledReduction& reduction,
                       const Value& destination);

}  // namespace ingot::cpu
