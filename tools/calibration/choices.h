#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/precision/quantizer/quantization.h"
#include "graph/precision/quantizer/tensor_groups.h"
#include "tools/calibration/statistics.h"

namespace ingot {

struct Choices {
  Quantization quantization;
  /// By the name of each layer that stays float. Completes "It stays float, because ...".
  std::map<std::string, std::string> reasons;

  void keep_float(const Layer& layer, std::string reason);
  /// For those of `layers` that have no choice yet: matrix products scale each row at run time, and
  /// the rest stay float for the reason `otherwise`.
  void scale_rows(const std::vector<Layer>& layers, const std::string& otherwise);
  /// The same for the layers within If and Loop nodes, whose data is not watched.
  void scale_inner_rows(const Block& block);
};

/// A range for each tensor, and for each layer the cheapest mode in which its own error is small.
Choices choose_from_statistics(const Block& block, const std::vector<Layer>& layers,
                               const TensorGroups& groups, const Statistics& statistics);

}  // namespace ingot
