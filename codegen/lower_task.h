#pragma once

#include "codegen/loop/kernel.h"
#include "codegen/object/object_code.h"
#include "codegen/schedule/chooser.h"
#include "codegen/target/target.h"
#include "graph/tasks/task.h"

namespace ingot {

/// The kernel of `task` under the answers of `chooser`, from the first template that takes it. It
/// depends only on what key_of(task) covers, so it serves every task with that key.
Kernel lower_task(const Task& task, const Target& target, const AlgorithmLimits& limits,
                  Chooser& chooser);

/// An object file that exports `kernel` as `symbol`, from the back end that it was lowered for.
/// Safe on many threads at once.
ObjectCode build_object(const Kernel& kernel, const std::string& symbol, const Target& target,
                        ObjectListings listings = {});

}  // namespace ingot
