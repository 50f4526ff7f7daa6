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
  /// How another kernel has packed the same weights. Empty if this one is free to choose.
  const Packing& shared_packing;

  /// That kernel's value of `name`, or else `own`.
  int64_t shared_or(const std::string& name, int64_t own) const {
    const auto found = shared_packing.find(name);
    return found != shared_packing.end() ? found->second : own;
  }

  /// Lanes in one register. Types narrower than 32 bits get as many as float32.
  int lanes_of(DType type) const { return target.vector_bytes / (size_of(type) == 8 ? 8 : 4); }

  /// The fewest work items that keep every thread busy to near the end of a phase.
  int64_t wanted_items() const { return target.threads == 1 ? 1 : int64_t{6} * target.threads; }
};

/// Writes the kernels of one kind of task.
struct Template {
  const char* name;
  /// Raise it when recorded answers lose their meaning. A new choice or option needs no new
  /// version.
  int version;
  /// Writes the whole kernel and returns true. For a task that is not of its kind, it asks and
  /// writes nothing, and returns false.
  bool (*emit)(TemplateContext&);
};

}  // namespace ingot
