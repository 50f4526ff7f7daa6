#pragma once

#include "codegen/loop/kernel.h"
#include "codegen/object/object_code.h"
#include "codegen/schedule/chooser.h"
#include "graph/tasks/program.h"

// The steps from a graph to machine code, each through the target's back end.
namespace ingot {

/// Optimises `graph`, fuses it into tasks, and plans its layout and memory.
Program build_program(Graph graph, const Target& target, const AlgorithmLimits& limits = {});

/// The kernel of `task` under the answers of `chooser`, from the first template that takes it. It
/// depends only on what key_of(task) covers, so it serves every task with that key.
Kernel lower_task(const Task& task, const Target& target, const AlgorithmLimits& limits,
                  Chooser& chooser);
/// The same for a task whose weights another kernel reads too, and has packed as `packing`.
Kernel lower_task_sharing(const Task& task, const Target& target, const AlgorithmLimits& limits,
                          Chooser& chooser, const Packing& packing);

/// An object file that exports `kernel` as `symbol`. Safe on many threads at once.
ObjectCode build_object(const Kernel& kernel, const std::string& symbol, const Target& target,
                        const Listings& listings = {});

}  // namespace ingot
