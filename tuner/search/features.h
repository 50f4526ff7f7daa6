#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/loop/kernel.h"
#include "codegen/target/target.h"
#include "graph/tasks/task.h"

namespace ingot {

/// Databases store features. Raise this when features_of() changes, and older ones are ignored.
inline constexpr int kFeatureSet = 1;

/// What a kernel does, counted from its loops with no knowledge of its template.
struct KernelStatistics {
  // How often each is executed.
  double multiply_adds = 0;
  double vector_operations = 0;
  double scalar_operations = 0;
  double vector_loads = 0;
  double scalar_loads = 0;
  double gathers = 0;
  double shuffles = 0;
  double stores = 0;
  double prefetches = 0;
  double iterations = 0;
  double branches = 0;

  /// Operations in the code.
  double size = 0;
  /// The most vector registers that the variables assigned in one innermost loop need.
  double accumulators = 0;
  /// Of the innermost loop that executes the most operations.
  double hot_loop_trips = 0;
  double hot_loop_size = 0;

  double phases = 0;
  double items = 0;
  /// The share of the threads' time that whole items can fill, in the worst phase.
  double balance = 1;
  double input_bytes = 0;
  double shared_scratch_bytes = 0;
  double thread_scratch_bytes = 0;
};

KernelStatistics statistics_of(const Kernel& kernel, const Target& target);

/// Why a candidate is not worth building, if so. It is forgiven what the default does too.
std::optional<std::string> exceeded_limit(const KernelStatistics& candidate,
                                          const KernelStatistics& by_default, const Target& target);

/// The task's sizes, and how the candidate differs from the default. Since both features and times
/// are relative to the default, what one task teaches holds for others.
std::vector<float> features_of(const Task& task, const KernelStatistics& candidate,
                               const KernelStatistics& by_default, const Target& target);

}  // namespace ingot
