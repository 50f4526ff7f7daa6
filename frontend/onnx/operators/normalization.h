#pragma once

#include "frontend/onnx/tensors/tensor_builder.h"

namespace ingot {

/// A tensor before a normalisation's scale and shift, and each row's statistics with kept axes.
struct Normalized {
  Value unit;
  /// None where rows are not centred.
  Value mean;
  Value inverse_deviation;
};

// Both take float32 or float64.
Normalized layer_normalized(TensorBuilder& b, const Value& x, const std::vector<int>& axes,
                            double epsilon);
Normalized rms_normalized(TensorBuilder& b, const Value& x, const std::vector<int>& axes,
                          double epsilon);

}  // namespace ingot
