#pragma once

#include "codegen/schedule/backend.h"

// The only code that knows which back ends there are.
namespace ingot {

const Backend& backend_for(const Target& target);
/// The one whose device() a compiled folder names.
const Backend& backend_for_device(const std::string& device);

/// The one that made `kernel`: the target's, or its host's.
const Backend& backend_of(const Kernel& kernel, const Target& target);

/// The target's processor alone, without its GPU.
Target host_of(Target target);

}  // namespace ingot
