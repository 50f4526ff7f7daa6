#pragma once

#include <memory>

#include "codegen/schedule/backend.h"

namespace ingot::cuda {

/// `host` takes the tasks that are too serial for a GPU, and must outlive the result.
std::unique_ptr<const Backend> make_backend(const Backend& host);

}  // namespace ingot::cuda
