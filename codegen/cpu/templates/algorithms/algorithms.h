#pragma once

#include "codegen/schedule/template.h"

namespace ingot::cpu {

// The templates of the primitives that are algorithms, under the contract in template.h.

bool emit_scatter(TemplateContext& context);
bool emit_scan(TemplateContext& context);
bool emit_arg_sort(TemplateContext& context);
bool emit_non_max_suppression(TemplateContext& context);

}  // namespace ingot::cpu
