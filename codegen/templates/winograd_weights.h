#pragma once

#include "codegen/templates/winograd_plan.h"

namespace ingot {

/// A buffer of the transformed weights in the order of their use:
/// [chunk][slot y][slot x][panel][product y][product x][channel][position in panel].
Value pack_winograd_weights(KernelBuilder& builder, const Convolution& convolution,
                            const WinogradPlan& plan);

}  // namespace ingot
