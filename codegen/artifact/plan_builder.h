#pragma once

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

/// Stores equal parameters once.
class ParameterTable {
 public:
  BufferRef add(const Tensor& data);
  std::vector<Parameter> take() && { return std::move(parameters_); }

 private:
  std::vector<Parameter> parameters_;
  std::unordered_map<std::string, size_t> by_content_;
};

/// A plan per program. Adds what they read to `parameters`, packed for their kernels.
std::vector<Plan> build_plans(const std::vector<Program>& programs, const KernelTable& kernels,
                              ParameterTable& parameters);

}  // namespace ingot
