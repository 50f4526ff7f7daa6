#pragma once

#include "tuner/measure/request.h"

namespace ingot {

/// Builds a trivial kernel for `target`, as a job that succeeds only if the kernel loads, runs and
/// gives the right result.
Request self_check_request(const Target& target);

}  // namespace ingot
