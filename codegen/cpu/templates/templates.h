#pragma once

#include "codegen/cpu/templates/region.h"
#include "codegen/schedule/template.h"

// The CPU's templates. codegen/cpu/backend.cpp lists them.
namespace ingot::cpu {

/// Two products with a softmax between them.
bool emit_attention(TemplateContext& context);
/// Its variant for a run with only a few queries.
void emit_attention_of_few_queries(TemplateContext& context, const Attention& attention);
/// Whether that kernel takes `attention`, and is faster than separate ones.
bool attention_pays(const Attention& attention);

/// Matrix products and convolutions.
bool emit_contraction(TemplateContext& context);

/// Pooling and depthwise convolutions.
bool emit_window(TemplateContext& context);
/// Runs `emit_anchor`, one of those two, with a layout of the output that suits it.
void with_turned_output(TemplateContext& context, const std::function<void()>& emit_anchor);
/// Several of those two kinds, a band of rows at a time.
bool emit_chain(TemplateContext& context);
/// Several that are independent, each on its share of the threads.
bool emit_side_by_side(TemplateContext& context);
/// One anchor of either, planned for `threads`. The names of its choices get its `number`.
void emit_link(const TemplateContext& whole, const Link& link, size_t number, int threads,
               bool reads_from_cache);

/// For a task of Compute stages that samples an image at places from data: gives it a copy of the
/// image with its channels last.
void turn_gathered_inputs(TemplateContext& context);
/// Stages over shared rows, such as softmax and layer normalisation.
bool emit_rows(TemplateContext& context);
/// Any Compute stages: maps, reductions, gathers.
bool emit_generic(TemplateContext& context);

}  // namespace ingot::cpu
