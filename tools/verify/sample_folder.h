#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/ir/tensor.h"

// Samples for `verify`: a model's inputs, with any of the outputs that another engine gave for
// them. Both functions throw UserError.
namespace ingot {

struct Sample {
  std::map<std::string, Tensor> inputs;
  std::map<std::string, Tensor> outputs;
};

/// The .npz files and test_data_set folders in the folder `path`, sorted, or `path` itself if it is
/// one of them. Never none.
std::vector<std::string> list_samples(const std::string& path);

/// The names are in the model's order, by which a test_data_set folder numbers its files.
Sample read_sample(const std::string& path, const std::vector<std::string>& input_names,
                   const std::vector<std::string>& output_names);

}  // namespace ingot
