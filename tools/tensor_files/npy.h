#pragma once

#include <string>
#include <string_view>

#include "graph/ir/tensor.h"

// NumPy's .npy format. NumPy has no bfloat16 of its own, and saves one as two raw bytes ("V2").
namespace ingot {

/// Reads versions 1 to 3, in either byte order and either element order. Messages call it `name`.
Tensor parse_npy(std::string_view content, const std::string& name);

/// What comes before the tensor's bytes in its file.
std::string npy_header(const Tensor& tensor);

}  // namespace ingot
