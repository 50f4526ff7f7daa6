#pragma once

#include "codegen/schedule/template.h"

// The templates for GPUs, under the contract of codegen/schedule/template.h. A work item is a
// block of threads, and its private scratch is shared memory. What none of them takes runs on the
// host.
namespace ingot::cuda {

/// Two contractions with a softmax, or any other row stages, between them.
bool emit_attention(TemplateContext& context);
/// Matrix products, and convolutions as implicit ones.
bool emit_contraction(TemplateContext& context);
bool emit_window(TemplateContext& context);
bool emit_rows(TemplateContext& context);
bool emit_generic(TemplateContext& context);

// These leave long serial work to the host.
bool emit_scatter(TemplateContext& context);
bool emit_scan(TemplateContext& context);
bool emit_arg_sort(TemplateContext& context);

/// Whether emit_attention() finds room for `attention` in shared memory.
bool attention_fits(const Attention& attention, const Target& target);

}  // namespace ingot::cuda
