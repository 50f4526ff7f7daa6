#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/generate.h"
#include "codegen/schedule/chooser.h"
#include "codegen/target/target.h"
#include "tools/session.h"

namespace ingot {

/// An instruction set that this machine runs, and a thread count.
Target random_processor(uint64_t seed);

/// With schedules that follow from `seed`.
CompiledModel compile_at_random(const ModelSource& model, const Target& target, uint64_t seed,
                                const AlgorithmLimits& limits);

/// Two executors of one compiled model, which keep their memory from one set of inputs to the next.
class RepeatedRuns {
 public:
  RepeatedRuns(const std::string& folder, uint64_t seed);

  /// The outputs. It is a bug unless a poisoned arena and several threads give the same bits.
  std::vector<Tensor> run(const InputFiles& inputs);

 private:
  Session alone_;
  Session shared_;
};

}  // namespace ingot
