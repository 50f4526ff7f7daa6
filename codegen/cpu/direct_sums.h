#pragma once

#include "codegen/schedule/chooser.h"
#include "graph/tasks/program.h"

namespace ingot::cpu {

/// Sets Task::needs_direct_sums where a fast algorithm that `limits` allow would do harm. Templates
/// cannot tell, since that depends on the weights' values and on the rest of `graph`.
///
/// - Safe: a 3x3 convolution with a filter of one sign, or whose result is sensitive. Winograd's
///   differences can give it a wrong sign, or a small number for an exact zero.
/// - All: a matrix product whose neighbouring rows may be different samples, which Strassen's
///   algorithm would mix.
void mark_direct_sums(Program& program, const Graph& graph, const AlgorithmLimits& limits);

}  // namespace ingot::cpu
