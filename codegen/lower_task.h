#pragma once

#include "codegen/loop/kernel.h"
#include "codegen/object/object_code.h"
#include "codegen/schedule/chooser.h"
#include "graph/tasks/program.h"

// The steps from a graph to machine code, each through the target's back end.
namespace ingot {

/// Optimises `graph`, fuses it into tasks, and plans its layout and memory.
/// `arranger` answers the choices that change which tasks there are. Those answers are the model's
/// *arrangement*, and one chooser serves all its plans.
Program build_program(Graph graph, const Target& target, const AlgorithmLimits& limits,
                      Chooser& arranger);
/// With the default arrangement.
Program build_program(Graph graph, const Target& target, const AlgorithmLimits& limits = {});

/// How a model with this metadata was arranged for `target`, as far as that is not the default.
Schedule recorded_arrangement(const std::vector<std::pair<std::string, std::string>>& metadata,
                              const Target& target);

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
