#pragma once

#include <map>
#include <string>

#include "graph/ir/tensor.h"

namespace ingot {

/// The arrays of a file from numpy.savez or numpy.savez_compressed, by name.
std::map<std::string, Tensor> read_npz(const std::string& path);

/// As numpy.savez does.
void write_npz(const std::string& path, const std::map<std::string, Tensor>& tensors);

}  // namespace ingot
