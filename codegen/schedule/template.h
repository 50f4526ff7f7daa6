#pragma once

#include <string>

#include "codegen/loop/kernel_builder.h"
#include "codegen/schedule/chooser.h"
#include "codegen/target/target.h"

namespace ingot {

/// What a template works with. The task's constants have no data, since a kernel serves every task
/// with the same key.
struct TemplateContext {
  const Task& task;
  const Target& target;
  const AlgorithmLimits& limits;
  Chooser& chooser;
  KernelBuilder& builder;

  /// Lanes in one register. Types narrower than 32 bits get as many as float32.
  int lanes_of(DType type) const { return target.vector_bytes / (size_of(type) == 8 ? 8 : 4); }

  /// The fewest work items that keep every thread busy to near the end of a phase.
  int64_t wanted_items() const { return target.threads == 1 ? 1 : int64_t{6} * target.threads; }
};

// The templates. Each writes the whole kernel and returns true, or returns false, having asked and
// written nothing, if the task is not of its kind. codegen/lower_task.cpp lists them.

/// Two products with a softmax between them.
bool emit_attention(TemplateContext& context);
/// Matrix products and convolutions.
bool emit_contraction(TemplateContext& context);
/// Pooling and depthwise convolutions.
bool emit_window(TemplateContext& context);
/// Stages over shared rows, such as softmax and layer normalisation.
bool emit_rows(TemplateContext& context);
/// Any Compute stages: maps, reductions, gathers.
bool emit_generic(TemplateContext& context);

}  // namespace ingot
