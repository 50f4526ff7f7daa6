#pragma once

#include <vector>

#include "graph/precision/quantizer/layers.h"

namespace ingot {

/// What is known of one channel of a layer's data.
struct DataChannel {
  /// The stored data is this many times the model's.
  float factor = 1;
  float mean = 0;
};

struct RoundedWeights {
  /// int8 within [-127, 127], in the shape of the matrix's values.
  Tensor steps;
  /// By column: the size of a step, and by how much rounding lowers the mean of the sum.
  std::vector<double> scales;
  std::vector<double> mean_errors;
};

/// Divides each weight by its channel's factor, and rounds it to a scale for its column.
/// `channels` has an item for each channel of the data, or one for all.
RoundedWeights round_weights(const WeightMatrix& matrix, const std::vector<DataChannel>& channels);

bool is_finite(const WeightMatrix& matrix);

}  // namespace ingot
