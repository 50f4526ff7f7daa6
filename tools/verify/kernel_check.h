#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/interpreter/compare.h"
#include "graph/tasks/program.h"
#include "ingot/compiler.hpp"
#include "runtime/execution/executor.h"

namespace ingot {

/// A kernel whose result is not the interpreter's.
struct KernelDifference {
  std::string symbol;
  std::string schedule;
  std::vector<std::string> origins;
  std::string value;
  Comparison comparison;
};

KernelDifference difference_at(const engine::Manifest& manifest, const engine::KernelStep& step,
                               const std::string& value, const Comparison& comparison);

/// A dense copy of what a running kernel has written to `output`, at its true sizes.
Tensor read_output(const engine::Executor& executor, const engine::Argument& output);

/// The tasks that a compiled plan's kernels were made from.
class RebuiltPlan {
 public:
  /// Compiles `graph` again as far as its tasks, for the manifest's target. Null unless those are
  /// the plan's, in the same places: the plan is of another model, or from another version.
  static std::unique_ptr<RebuiltPlan> of(const Graph& graph, const engine::Manifest& manifest,
                                         const engine::Plan& plan);

  size_t steps() const { return tasks_.size(); }
  const Task& task_of(const engine::KernelStep& step) const { return *tasks_.at(&step); }
  /// A dense copy of an input of `task` that is no constant, just before that task runs.
  Tensor read(const Value& value, const Task& task, const engine::Executor& executor) const;

 private:
  explicit RebuiltPlan(Program program) : program_(std::move(program)) {}
  engine::Address address_of(const Value& value) const;
  bool pair_tasks(const engine::Manifest& manifest, const engine::Plan& plan);
  bool has_arguments_of(const engine::KernelStep& step, const Task& task) const;

  Program program_;
  std::unordered_map<const engine::KernelStep*, const Task*> tasks_;
};

struct KernelVerdict {
  size_t calls = 0;
  size_t wrong_calls = 0;
  std::optional<KernelDifference> first_wrong;
};

/// Runs the executor, and judges each call of a kernel on the very inputs that it read. So errors
/// that are no fault, such as a tie that was rounded the other way, do not add up.
KernelVerdict check_kernels(const RebuiltPlan& plan, engine::Executor& executor,
                            Reporter& reporter);

}  // namespace ingot
