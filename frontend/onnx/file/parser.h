#pragma once

#include <string>
#include <string_view>

#include "frontend/onnx/file/model.h"

namespace ingot::file {

/// `path` locates external data, and is empty for a model in memory.
Model parse_model(std::string_view bytes, const std::string& path);
Tensor parse_tensor(std::string_view bytes, const std::string& path);

}  // namespace ingot::file
