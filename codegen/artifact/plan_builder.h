#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/artifact/compiled_model.h"
#include "codegen/loop/kernel.h"
#include "graph/tasks/program.h"

namespace ingot {

struct KernelSignature {
  /// Its position in its level's kernels.
  int number = 0;
  std::vector<KernelInput> inputs;
};

/// By task key.
using KernelTable = std::unordered_map<std::string, KernelSignature>;

/// Gives a constant its address.
using ConstantPlacer = std::function<BufferRef(const Value&)>;

/// Each constant that it reads is handed to `place`, packed for its kernel.
Plan build_plan(const Program& program, const KernelTable& kernels, const ConstantPlacer& place);

}  // namespace ingot
