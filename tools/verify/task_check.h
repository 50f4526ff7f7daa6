#pragma once

#include <optional>
#include <vector>

#include "graph/interpreter/compare.h"
#include "graph/tasks/task.h"

namespace ingot {

/// Judges what a kernel wrote by its task's definition, on the inputs that the kernel read.
///
/// Where the task rounds, a value near a tie may go either way. Where it rounds the result of a
/// function that kernels approximate, up to a third of the elements may be off by one step.
///
/// `inputs` has a tensor at its bounds for each of the task's inputs that is no constant, and
/// `outputs` are at their true sizes. `half_operands` is the type, if any, that the kernel rounds
/// the operands of its products to. Gives a comparison for each output.
std::vector<Comparison> check_task(const Task& task, const std::vector<Tensor>& inputs,
                                   const std::vector<Tensor>& outputs,
                                   std::optional<DType> half_operands);

}  // namespace ingot
