#pragma once

#include "codegen/loop/kernel.h"

namespace ingot::cpu {

/// `kernel` with its matrix registers in scratch memory, and loops over vectors in place of each
/// MatrixStep. It gives the same sums on a processor that has no matrix unit.
Kernel without_matrix_unit(Kernel kernel);

}  // namespace ingot::cpu
