#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/artifact/compiled_model.h"
#include "codegen/loop/kernel.h"
#include "graph/tasks/program.h"

namespace ingot {

struct KernelSignature {
  /// Its position in CompiledModel::kernels.
  int number = 0;
  std::vector<KernelInput> inputs;
};

/// By task key.
using KernelTable = std::unordered_map<std::string, KernelSignature>;

/// Adds a plan per program to `model`, and the parameters that they read, packed for their
/// kernels. Equal parameters are stored once.
void build_plans(const std::vector<Program>& programs, const KernelTable& kernels,
                 CompiledModel& model);

}  // namespace ingot
