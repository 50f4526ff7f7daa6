#pragma once

#include <optional>

#include "codegen/loop/kernel.h"

namespace ingot {

/// The narrowest type that `kernel` hands to a dot product or a tensor core, if it uses either.
/// Bytes count as int8, signed or not.
std::optional<DType> narrow_operand_type(const Kernel& kernel);

}  // namespace ingot
