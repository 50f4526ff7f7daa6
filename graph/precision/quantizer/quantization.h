#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ingot {

/// How a tensor is stored as bytes: element x of channel c is round(x * factors[c] / scale) + zero.
struct TensorRange {
  float scale = 1;
  int zero_point = 0;
  /// Empty where all would be 1. Readers divide them out again, layers in their weights.
  std::vector<float> factors;
  /// Each channel's mean, from which the readers' biases are corrected. May be empty.
  std::vector<float> means;
};

enum class LayerMode : uint8_t {
  Float,
  /// Its data has a TensorRange.
  Static,
  /// Each row of its data gets a range of its own, at run time.
  Rows,
};

struct LayerChoice {
  LayerMode mode = LayerMode::Float;
  /// A checksum of the float weights that the choice was made for.
  std::string weights;
};

/// All that decides a quantised graph, by the names of values. It holds no size but the numbers of
/// channels, and nothing of a target, so one serves every plan and level of a model.
struct Quantization {
  std::map<std::string, TensorRange> tensors;
  /// By each layer's output. A layer that is not here stays float.
  std::map<std::string, LayerChoice> layers;
};

}  // namespace ingot
