#pragma once

#include <map>
#include <string>

#include "graph/ir/tensor.h"

namespace ingot {

/// The arrays of a file from numpy.savez or numpy.savez_compressed, by name.
std::map<std::string, Tensor> read_npz(const std::string& path);

}  // namespace ingot
