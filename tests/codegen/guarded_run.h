#pragma once

#include <string>

#include "codegen/generate.h"
#include "graph/helpers.h"

namespace ingot {

struct RunOptions {
  Target target = parse_target("native");
  AlgorithmLimits limits;
  /// Answers every choice at random, if not 0. Every third seed also stores the weights compact.
  uint64_t schedule_seed = 0;
  /// Answers that hold whatever the seed, wherever they are an option.
  Schedule fixed;
  /// Offers the algorithms that `limits` allow even where the graph needs direct sums.
  bool forces_fast_algorithms = false;
};

struct RunResult {
  std::vector<Tensor> outputs;
  /// Each kernel's template and choices, a line each.
  std::string schedules;
  bool faulted = false;
};

/// This machine's target with another vector width, register count and thread count. Wider vectors
/// than the machine's are lowered to several of its own.
Target random_target(Dice& dice);

/// Compiles `graph` and runs its kernels one by one. Each argument and each scratch area borders on
/// an unmapped page, outputs and scratch start out poisoned, and work items run in a random order.
/// Fails the test if a kernel writes between the elements of a strided output.
RunResult run_guarded(const Graph& graph, const std::vector<Tensor>& inputs,
                      const RunOptions& options = {});

/// Whether that run gives the interpreter's outputs, on seeded inputs, and uses a kernel whose
/// schedule has the text `expected_schedule`. With NaNs among the inputs, two orders of the work
/// items must also give the same bits. Inputs with ranges are tried at several sizes.
testing::AssertionResult compiles_correctly(const Graph& graph, const RunOptions& options,
                                            const std::string& expected_schedule = "");

}  // namespace ingot
